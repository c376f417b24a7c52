/* The words that learning starts from. */
#pragma once

#include "base/text.h"
#include "sass/encoding_table.h"

/* Fills an encoding table that has no seeds, from a sweep of all opcodes and from compiling
 * samples.cu. */
struct error *seeds_plant(struct encoding_table *table, const struct progress *progress);

/* Learns the shapes in this code that have no form yet. `texts` is the code, decoded. */
struct error *seeds_add_code(struct encoding_table *table, const word_t *words,
			     const char *const *texts, size_t count, enum origin origin);
