/* The daemon's encoding table for each architecture, which one thread at a time may use. */
#pragma once

#include "sass/encoding_table.h"

/*
 * Locks the architecture's encoding table, which is loaded from the cache when first asked for and
 * stays in memory. It has no seeds if nothing was cached.
 */
struct error *encoding_table_lock(uint32_t arch, struct encoding_table **ret);

/* Saves any changes, and unlocks the table. *table may be NULL, for use as a scope guard. */
void encoding_table_unlock(struct encoding_table **table);
