/*
 * An encoding table on disk. The table can always be learned again, so a damaged or incompatible
 * file is ignored.
 */
#pragma once

#include "sass/encoding_table.h"

/* Adds what the file has and the encoding table lacks. */
void cache_load(struct encoding_table *table);

/* Saves the table, merged with what other daemons have saved meanwhile. */
void cache_save(struct encoding_table *table);

/*
 * Waits while another daemon learns this architecture, since that daemon may be learning the same
 * forms, and loads its results. The lock only saves work, so the wait is bounded. Gives a
 * descriptor for cache_unlock(), or -1.
 */
int cache_lock(struct encoding_table *table, const struct progress *progress);

/* Saves the table if it has changed, and releases the lock. */
void cache_unlock(struct encoding_table *table, int lock);
