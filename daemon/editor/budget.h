/*
 * How many registers a thread may use at each line, from R0 on. A warp starts with those of its
 * launch, and setmaxnreg (USETMAXREG) gives some up or takes more.
 */
#pragma once

#include "base/text.h"
#include "editor/listing.h"

/* The hardware keeps the last two registers of a thread's allocation for itself. */
enum { RESERVED_REGISTERS = 2 };

/* Each has an entry for each line. */
struct budget {
	uint32_t *granted; /* the fewest over all paths to the line */
	/* As many as the line's basic block uses. A compiler knows which paths are never taken. */
	uint32_t *used;
};

/* Whether the code holds a USETMAXREG. */
bool budget_varies(const struct bytes *code);

/*
 * `launched` is the allocation at the function's start. Where a probe's jump stands for an
 * instruction, `unprobed` has that instruction; it may be empty.
 */
struct budget budget_make(const struct listing *listing, const struct listing *unprobed,
			  uint32_t launched);
void budget_free(struct budget *budget);
