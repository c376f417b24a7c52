/* Steps of one request that run side by side. */
#pragma once

#include "base/error.h"

/* How many cores this process may use. */
size_t parallel_cores(void);

/*
 * Runs the steps 0 to count - 1 to their ends, the first on this thread, and gives the first error.
 * Cancelling the request reaches them all.
 */
struct error *parallel_run(struct error *(*step)(void *context, size_t index), void *context,
			   size_t count);
