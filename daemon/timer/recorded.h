/* A timer's way with an agent, which changes no code. ERR_NO_FAST_ROUTE leaves the job to probes.
 */
#pragma once

#include "timer/timer.h"

/* Takes either kernel of a redirect, and times whichever runs. timer_stop() is owed. */
struct error *recorded_start(struct timer *timer, const char *kernel);

/* Microseconds, of as many launches as come in time. The lock is released while they do. */
struct error *recorded_sample(struct timer *timer, struct sample *ret);
