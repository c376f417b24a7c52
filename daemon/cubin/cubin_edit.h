/* Replaces the code of a cubin's function with code that may be longer. */
#pragma once

#include "base/text.h"

/* Where an instruction of the old code has gone, as offsets in the new. */
struct destination {
	/* The start of what runs in its place, including lines inserted before it. */
	uint32_t entry;
	uint32_t own;
	bool changed; /* the instruction differs in more than its control fields */
};

/*
 * Whether the cubin may hold offsets into the function that cubin_set_code() could not update for
 * these destinations.
 */
struct error *cubin_pins_code(const struct bytes *image, const char *function,
			      const struct destination *destinations, bool *ret);

/*
 * `destinations` has an entry for each old instruction. The code is no shorter than the old.
 * Symbols, relocations and the lists of instructions that the driver reads are corrected.
 */
struct error *cubin_set_code(struct bytes *image, const char *function, const struct bytes *code,
			     const struct destination *destinations);
