/* Timing the old and the new kernel in turns. */
#pragma once

#include "trial/replay.h"

/* The fewest rounds that can give a 95% confidence interval. */
enum { CONFIDENT_ROUNDS = 6 };

struct speed {
	uint32_t rounds; /* 0 where it was not measured */
	double old_us, new_us;
	double ratio; /* of the new time to the old */
	/*
	 * The ratio's confidence interval; with fewer than CONFIDENT_ROUNDS, the range of all
	 * rounds.
	 */
	double low, high;
};

/*
 * The settings for speed_measure(), which takes about `budget_ms`, or as long as `least_rounds`
 * take. The `written` spans are what the kernels write and may read again, and are restored before
 * each launch. Restoring outputs too would crowd the cache. speed_measure() reports a failed launch
 * in `reply`.
 */
struct race {
	const struct span *written;
	size_t written_count;
	double new_us; /* the new kernel's time in a first run */
	double budget_ms;
	uint32_t least_rounds, limit_ms;
};

struct error *speed_measure(struct replay *replay, const struct race *race,
			    struct sandbox_reply *reply, struct speed ret[CACHE_STATES]);
