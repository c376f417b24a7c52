/* Queries the driver about the memory at an address. */
#pragma once

#include "wire/capture.h"

struct gpu_mapping {
	struct span range; /* the allocation, or the reserved addresses */
	struct span piece; /* the single mapping in `range` that contains the address */
	int device;	   /* the GPU that has the memory; -1 for the host */
};

/* Finds the mapping at the address. Returns false if nothing is mapped there. */
bool mapping_at(uint64_t address, struct gpu_mapping *ret);

/* Whether the current context's GPU has not been given access to what is mapped there. */
bool mapping_is_barred(uint64_t address);

/*
 * Returns the mapped memory around the address, across the pieces of one range. A range of more
 * than 8 times order->reach counts as a pool, unless the address is its start and the range fits in
 * order->most_bytes. For a pool, returns only order->reach bytes from the address and a little
 * before it, and sets *is_cut.
 */
struct span mapping_extent(const struct gpu_mapping *mapping, uint64_t address,
			   const struct capture_order *order, bool *is_cut);
