/*
 * Finding where a NaN starts. All kernels' floating-point stores are watched until one stores a
 * NaN. The arithmetic of that kernel is then watched too, until it does so again.
 */
#pragma once

#include "finder/reading.h"
#include "inspector/warp_summary.h"

/* The caller initialises `watch` (see watch.h) and the members up to `duration_ms`. */
struct hunt {
	struct watch watch;
	const char *kernel; /* a kernel whose arithmetic is watched from the start; or NULL */
	double duration_ms;
	const char *end; /* "found", "duration", "exited" or "dry_run" */
	struct suspect culprit;
	bool divides;
	struct warp_summary store,
		place; /* one warp group each; `place` has none if the cause is unknown */
	struct words warnings;
};

/* Searches for the origin of a NaN. Call this with the lock held. It reverts its patches. */
struct error *hunt_run(struct hunt *hunt);
void hunt_free(struct hunt *hunt);
