/* What the driver tells of the memory at an address. */
#pragma once

#include "wire/capture.h"

struct gpu_mapping {
	struct span range; /* the allocation, or the reserved addresses */
	struct span piece; /* the part of that around the address that is mapped as one */
	int device;	   /* the GPU that has the memory; -1 for the host */
};

/* False where nothing is mapped. */
bool mapping_at(uint64_t address, struct gpu_mapping *ret);

/* Whether the current context's GPU has not been given access to what is mapped there. */
bool mapping_is_barred(uint64_t address);

/*
 * The mapped memory around the address, across the pieces of one range. A range of more than 8
 * times the order's reach counts as a pool, unless the address is its start and the order can take
 * it all. Of a pool it gives only the reach, with a little before it, and sets *is_cut.
 */
struct span mapping_extent(const struct gpu_mapping *mapping, uint64_t address,
			   const struct capture_order *order, bool *is_cut);
