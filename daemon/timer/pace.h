/* How fast the whole program runs, by its launches. Nothing is timed on the GPU meanwhile. */
#pragma once

#include "timer/timer.h"

/*
 * Measures the launches per second of all kernels, over a period in which the timer's kernel is
 * launched. *ret is 0 without an agent, or if the queued work does not end within the timer's
 * timeout.
 */
struct error *pace_measure(const struct timer *timer, double *ret);
