/* Registers that are changed before a store has read them. */
#pragma once

#include "editor/listing.h"

struct overwrite {
	bool is_early;
	int number;   /* of the register */
	size_t store; /* a line */
};

/*
 * Returns an array with an entry for each line. Taken branches are not followed. The caller frees
 * the array.
 */
struct overwrite *overwrites_find(const struct listing *listing);
