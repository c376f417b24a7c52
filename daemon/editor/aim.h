/* Pointing an instruction's relative target, or another operand, somewhere else. */
#pragma once

#include "editor/listing.h"
#include "sass/encoding_table.h"

/* Changes only the bits in which `changed` differs from the line's own operands. False if it
 * cannot. */
bool aim_operands(const struct encoding_table *table, const struct line *line, uint64_t address,
		  const struct instruction *changed, word_t *ret);

/* Changes only the bits of the target. `distance` counts from the instruction itself. */
struct error *aim_line(uint32_t arch, const struct listing *listing, size_t index, int64_t distance,
		       word_t *ret);

/* An unconditional branch. */
struct error *aim_new_branch(uint32_t arch, int64_t distance, word_t *ret);

/* Whether it depends on its own address in a way that cannot be corrected. */
bool is_rooted(const struct instruction *instruction);

/* Whether its target is the function's start, to which a register is added. */
bool counts_from_start(const struct instruction *instruction);
