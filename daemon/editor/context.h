/*
 * Assembles lines for a function. What their text leaves open is taken from the code around them.
 */
#pragma once

#include "editor/linear_listing.h"
#include "sass/encoding_table.h"
#include "sass/source.h"

/* Gives the statement the control fields of the word that it replaces, unless it has its own. */
void context_inherit_control(const struct source *source, struct statement *statement, word_t old);

/* A NOP with the word's stall and waits, on which later instructions may rely. */
word_t context_nop_for(word_t word);

/*
 * Assembles the statements, which are placed at their positions in `slot_map`. `near` has an old
 * line for each statement. Encoding bits that no text shows are copied from a line near that old
 * line. Returns the statements' errors.
 */
struct error *context_assemble(const struct linear_listing *old, const struct slot_map *slot_map,
			       struct source *source, const size_t *near,
			       const struct progress *progress);
