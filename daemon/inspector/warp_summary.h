/* The running launches, and their warps grouped by where they are. */
#pragma once

#include "backend/look.h"
#include "base/words.h"
#include "engine/program.h"

/* The warps of one launch that have threads at one address. */
struct warp_group {
	struct warp_state first; /* the one of the lowest block and thread */
	uint32_t warps, threads;
	bool faulted;
	struct function *function; /* NULL in the driver's own code */
	uint64_t offset;	   /* in a patch's own code, that of the jump to it */
	uint32_t patch;
	uint8_t word[INSTRUCTION_SIZE];
	char *text, *source, *caller; /* NULL when unknown */
	struct words chain;	      /* its line, and those at which that was inlined */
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

/* Within a command. With a kernel, only its launches count. warp_summary_free() is owed after an
 * error too. */
struct error *warp_summary_take(struct program *program, struct live *live, struct function *kernel,
				struct warp_summary *ret);

/* Likewise for one warp, which need not be on the GPU any more. */
struct error *warp_summary_of_warp(struct program *program, struct live *live,
				   const struct warp_state *warp, struct warp_summary *ret);

/* After that command, since it runs nvdisasm: fills in the texts and the sources. */
struct error *warp_summary_explain(struct warp_summary *summary);
void warp_summary_free(struct warp_summary *summary);

bool same_launch(const struct launch_info *one, const struct launch_info *other);

/* A warp whose threads have parted counts once. */
uint32_t warp_summary_warps_of(const struct warp_summary *summary,
			       const struct launch_info *launch);
