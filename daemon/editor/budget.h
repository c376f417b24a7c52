/*
 * How many registers a thread may use at each line, from R0 on. A warp starts with the register
 * count of its launch, and setmaxnreg (USETMAXREG) gives some up or takes more.
 */
#pragma once

#include "base/text.h"
#include "editor/listing.h"

/* The hardware keeps the last two registers of a thread's allocation for itself. */
enum { RESERVED_REGISTERS = 2 };

/* Two register counts for each line. */
struct budget {
	uint32_t *granted; /* the fewest over all paths to the line */
	/*
	 * The registers that the line's basic block uses. This can exceed `granted`, since a
	 * compiler knows which paths are never taken.
	 */
	uint32_t *used;
};

/* Whether the code holds a USETMAXREG. */
bool budget_varies(const struct bytes *code);

/*
 * `launched` is the register count at the function's start. Where a probe's jump has replaced an
 * instruction, `unprobed` has that instruction. `unprobed` may be empty.
 */
struct budget budget_make(const struct listing *listing, const struct listing *unprobed,
			  uint32_t launched);
void budget_free(struct budget *budget);
