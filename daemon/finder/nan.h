/*
 * Finding where a NaN starts. All kernels' floating-point stores are watched until one stores a
 * NaN. The arithmetic of that kernel is then watched too, until it does so again.
 */
#pragma once

#include "finder/reading.h"
#include "inspector/warp_summary.h"

/* Starts with its watch as that asks, and with the members up to `duration_ms`. */
struct hunt {
	struct watch watch;
	const char *kernel; /* to be watched closely from the start; or NULL */
	double duration_ms;
	const char *end; /* "found", "duration", "exited" or "dry_run" */
	struct suspect culprit;
	bool divides;
	struct warp_summary store,
		place; /* one warp group each; the second has none if the cause is unknown */
	struct words warnings;
};

/* Starts with the lock held, and leaves no patch. */
struct error *hunt_run(struct hunt *hunt);
void hunt_free(struct hunt *hunt);
