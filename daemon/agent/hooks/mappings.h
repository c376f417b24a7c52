/* What the driver tells of the memory at an address. */
#pragma once

#include "wire/code.h"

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
 * The mapped memory around the address, across the pieces of one range. Of more than 8 times
 * `reach` bytes it gives only `reach` from the address on, with a little before, and sets *is_cut.
 */
struct span mapping_extent(const struct gpu_mapping *mapping, uint64_t address, uint64_t reach,
			   bool *is_cut);
