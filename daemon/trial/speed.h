/* Timing the old and the new kernel in turns. */
#pragma once

#include "trial/replay.h"

/* From this many on, an interval can have 95% confidence. */
enum { CONFIDENT_ROUNDS = 6 };

struct speed {
	uint32_t rounds; /* 0 where it was not measured */
	double old_us, new_us;
	double ratio;	  /* of the new time to the old */
	double low, high; /* its interval, which has all of fewer than CONFIDENT_ROUNDS */
};

/*
 * Takes about `budget_ms`, or as long as `least_rounds` take. The spans are what the kernels write
 * and may read again. Putting back an output too would crowd the cache. `reply` tells of a
 * launch that has not ended well.
 */
struct race {
	const struct span *written;
	size_t written_count;
	double new_us; /* as a first run has shown */
	double budget_ms;
	uint32_t least_rounds, limit_ms;
};

struct error *speed_measure(struct replay *replay, const struct race *race,
			    struct sandbox_reply *reply, struct speed ret[CACHE_STATES]);
