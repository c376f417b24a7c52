/* The words that learning starts from. */
#pragma once

#include "base/text.h"
#include "sass/dialect.h"

/* Fills a dialect that has no seeds, from a sweep of all opcodes and from compiling samples.cu. */
struct error *seeds_plant(struct dialect *dialect, const struct progress *progress);

/* Learns the shapes in this code that have no form yet. `texts` is the code, decoded. */
struct error *seeds_add_code(struct dialect *dialect, const word_t *words, const char *const *texts,
			     size_t count, enum origin origin);
