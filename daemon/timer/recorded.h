/*
 * Times a kernel through the agent's recordings, which change no code. After ERR_NO_FAST_ROUTE, the
 * caller can use probes instead.
 */
#pragma once

#include "timer/timer.h"

/* Accepts either kernel of a redirect, and times whichever runs. Call timer_stop() afterwards. */
struct error *recorded_start(struct timer *timer, const char *kernel);

/*
 * Collects the microseconds of the launches that occur before the timeout. Releases the lock
 * meanwhile.
 */
struct error *recorded_sample(struct timer *timer, struct sample *ret);
