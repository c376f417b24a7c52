/* The running launches, and their warps grouped by where they are. */
#pragma once

#include "backend/look.h"
#include "base/words.h"
#include "engine/program.h"

/* The warps of one launch that have threads at one address. */
struct crowd {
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
struct census {
	struct crowd *crowds;
	size_t count;
	struct warp_state *warps;
	size_t warp_count;
	struct sighting *sightings;
	size_t sighting_count;
};

/* Within a command. With a kernel, only its launches count. census_free() is owed after an error
 * too. */
struct error *census_take(struct program *program, struct live *live, struct function *kernel,
			  struct census *ret);

/* Likewise for one warp, which need not be on the GPU any more. */
struct error *census_of_warp(struct program *program, struct live *live,
			     const struct warp_state *warp, struct census *ret);

/* After that command, since it runs nvdisasm: fills in the texts and the sources. */
struct error *census_explain(struct census *census);
void census_free(struct census *census);

bool same_launch(const struct launch_info *one, const struct launch_info *other);

/* A warp whose threads have parted counts once. */
uint32_t census_warps_of(const struct census *census, const struct launch_info *launch);
