/* A timer's way without an agent: probes that stamp the time, and stay only meanwhile. */
#pragma once

#include "timer/timer.h"

/* The three steps of a batch. timer_stop() is owed after an error too. */
struct error *stamped_resolve(struct timer *timer, const char *kernel);
struct error *stamped_build(struct timer *timer);
struct error *stamped_install(struct timer *timer);

/* All three, and again if the kernel changes meanwhile. */
struct error *stamped_start(struct timer *timer, const char *kernel);

/* Microseconds, of as many launches as come in time. The lock is released while they do, and held
 * afterwards. `release` lets go of the debugger too. */
struct error *stamped_sample(struct timer *timer, bool release, struct sample *ret);
