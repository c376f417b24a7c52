/* An encoding table on disk. It can always be learned again, so a file that does not fit is
 * ignored. */
#pragma once

#include "sass/encoding_table.h"

/* Adds what the file has and the encoding table lacks. */
void cache_load(struct encoding_table *table);

/* Keeps what other daemons have saved meanwhile. */
void cache_save(struct encoding_table *table);

/*
 * Waits while another daemon learns this architecture, since it may be learning the same, and loads
 * what it found. The lock only saves work, so the wait is bounded. Gives a descriptor for
 * cache_unlock(), or -1.
 */
int cache_lock(struct encoding_table *table, const struct progress *progress);

/* Saves what is new first. */
void cache_unlock(struct encoding_table *table, int lock);
