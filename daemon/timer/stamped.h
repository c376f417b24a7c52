/* Times a kernel without an agent, by temporary probes that store time stamps. */
#pragma once

#include "timer/timer.h"

/* The three steps of the probes' batch. Call timer_stop() even after an error. */
struct error *stamped_resolve(struct timer *timer, const char *kernel);
struct error *stamped_build(struct timer *timer);
struct error *stamped_install(struct timer *timer);

/* Runs all three steps, and retries if the kernel changes meanwhile. */
struct error *stamped_start(struct timer *timer, const char *kernel);

/*
 * Collects the microseconds of the launches that occur before the timeout. The lock is released
 * meanwhile, and held afterwards. With `release`, the debugger is released too.
 */
struct error *stamped_sample(struct timer *timer, bool release, struct sample *ret);
