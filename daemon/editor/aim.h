/* Pointing an instruction's relative target, or another operand, somewhere else. */
#pragma once

#include "editor/listing.h"
#include "sass/encoding_table.h"

/*
 * Re-encodes the line with the operands of `changed`, and flips only the bits in which those differ
 * from the line's own operands. Returns false if no form encodes both.
 */
bool aim_operands(const struct encoding_table *table, const struct line *line, uint64_t address,
		  const struct instruction *changed, word_t *ret);

/*
 * Re-encodes a line with a new target, and changes no other bits. `distance` counts from the
 * instruction itself.
 */
struct error *aim_line(uint32_t arch, const struct listing *listing, size_t index, int64_t distance,
		       word_t *ret);

/* Encodes an unconditional branch over `distance` bytes. */
struct error *aim_new_branch(uint32_t arch, int64_t distance, word_t *ret);

/* Whether the instruction depends on its own address in a way that cannot be corrected. */
bool is_rooted(const struct instruction *instruction);

/* Whether the instruction's target is the function's start, to which a register is added. */
bool counts_from_start(const struct instruction *instruction);
