/*
 * Uniform registers, uniform predicates and convergence barriers belong to a whole warp, whose
 * other threads may run while some are in a hook. So they cannot be borrowed: the hook gets unused
 * ones.
 */
#pragma once

#include "editor/linear_listing.h"

/* `words` start as the hook's. The pair at `handle` stays, unless that is -1. *spare is one more
 * barrier. */
struct error *renumber(const struct linear_listing *kernel, const struct listing *hook, int handle,
		       word_t *words, unsigned *spare);
