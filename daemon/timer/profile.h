/*
 * Where a program's GPU time goes, in a window of time. The hooks count every launch of the window.
 * Only its first launches are timed, since that slows each of them down.
 */
#pragma once

#include "timer/recorder.h"
#include "timer/statistics.h"

struct profile_row {
	char *name, *label; /* demangled, and short */
	uint64_t address;   /* of the program's kernel; 0 for one that no hook counts */
	uint32_t device, patch;
	uint64_t launches;
	struct sample times; /* in microseconds */
	double busy_us;	     /* in the whole window */
	bool has_namesake;
	/*
	 * The shape and grid of the timed launches that took the most time; NULL if none was timed.
	 */
	const struct recorded_kernel *shape;
	const uint32_t *grid;
};

/* The caller initialises `recorder` (see recorder.h) and the members up to `times_all`. */
struct profile {
	struct recorder recorder;
	uint32_t duration_ms;
	bool times_all; /* time every launch, whatever the overhead */
	double window_ms;
	double idle; /* the share of the window in which no kernel ran; negative if unknown */
	struct recording recording;
	struct words labels;	  /* of the recording's kernels; empty for cudalive's own */
	struct profile_row *rows; /* the busiest first */
	size_t row_count;
};

/* Records the profile. Call this with the lock held; it releases the lock while it waits. */
struct error *profile_take(struct profile *profile);
void profile_explain(const struct profile *profile, struct words *warnings);
void profile_free(struct profile *profile);
