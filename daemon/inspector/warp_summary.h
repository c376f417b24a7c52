/* The running launches, and their warps grouped by where they are. */
#pragma once

#include "backend/look.h"
#include "base/words.h"
#include "engine/program.h"

/* The warps of one launch that have threads at one address. */
struct warp_group {
	struct warp_state first; /* the warp of the lowest block and thread */
	uint32_t warps, threads;
	bool faulted;
	struct function *function; /* NULL in the driver's own code */
	uint64_t offset;	   /* for a warp in a patch's code: the offset of the jump to it */
	uint32_t patch;
	uint8_t word[INSTRUCTION_SIZE];
	char *text, *source, *caller; /* NULL when unknown */
	struct words chain;	      /* its source line, and the lines at which that was inlined */
};

/* Grouped by launch, and then the largest first. */
struct warp_summary {
	struct warp_group *groups;
	size_t count;
	struct warp_state *warps;
	size_t warp_count;
	struct code_region *regions;
	size_t region_count;
};

/*
 * Lists and groups the running warps, within a command. If `kernel` is given, only its launches
 * count. Call warp_summary_free() even after an error.
 */
struct error *warp_summary_take(struct program *program, struct live *live, struct function *kernel,
				struct warp_summary *ret);

/* Like warp_summary_take(), for one warp, which need not be on the GPU any more. */
struct error *warp_summary_of_warp(struct program *program, struct live *live,
				   const struct warp_state *warp, struct warp_summary *ret);

/*
 * Fills in the instructions' texts and source lines. Call this after the command, since it runs
 * nvdisasm.
 */
struct error *warp_summary_explain(struct warp_summary *summary);
void warp_summary_free(struct warp_summary *summary);

bool same_launch(const struct launch_info *one, const struct launch_info *other);

/* Counts the launch's warps. A diverged warp counts once. */
uint32_t warp_summary_warps_of(const struct warp_summary *summary,
			       const struct launch_info *launch);
