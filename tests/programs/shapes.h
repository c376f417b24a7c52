/* What the kernels of shapes.cu tell launch_target. */
#pragma once

#include <stdint.h>

enum { MOST_SIGHTINGS = 1 << 15, VERSIONS = 4 };

/* One launch, as its kernel saw it. harness/launches.py mirrors it. */
struct sighting {
	uint32_t version, n, small, wide_low, wide_high;
	uint32_t grid[3], block[3], cluster[3], shared;
	uint32_t bias, gain;
};

struct log {
	uint32_t count;
	uint32_t filled, copied; /* by a graph's memset and memcpy nodes */
	struct sighting sightings[MOST_SIGHTINGS];
};

/* Of one thread's launches. */
struct turns {
	uint32_t count, out_of_order;
	uint32_t widths[VERSIONS]; /* a bit for each gridDim.x that a version has seen */
};
