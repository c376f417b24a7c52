/* Registers that are changed before a store has read them. */
#pragma once

#include "editor/listing.h"

struct overwrite {
	bool is_early;
	int number;   /* of the register */
	size_t store; /* a line */
};

/* Has an entry for each line. It follows no branch that is taken. The caller frees it. */
struct overwrite *overwrites_find(const struct listing *listing);
