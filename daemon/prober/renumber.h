/*
 * Uniform registers, uniform predicates and convergence barriers belong to a whole warp, whose
 * other threads may run while some are in a hook. So they cannot be borrowed: the hook gets unused
 * ones.
 */
#pragma once

#include "editor/linear_listing.h"

/*
 * Renumbers the hook's registers in `words`, which start as the hook's code. The uniform pair at
 * `handle` keeps its number, unless `handle` is -1. *spare receives one more unused barrier.
 */
struct error *renumber(const struct linear_listing *kernel, const struct listing *hook, int handle,
		       word_t *words, unsigned *spare);
