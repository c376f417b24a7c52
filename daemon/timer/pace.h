/* How fast the whole program runs, by its launches. Nothing is timed on the GPU meanwhile. */
#pragma once

#include "timer/timer.h"

/*
 * Launches of all kernels a second, over a stretch in which the timer's kernel is launched. It is 0
 * without an agent, or if the queued work does not end within the timer's timeout.
 */
struct error *pace_measure(const struct timer *timer, double *ret);
