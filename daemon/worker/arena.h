/* Memory of our own in the target. */
#pragma once

#include "wire/state.h"

/*
 * Fills in an arena that has its device and least size, and releases the debugger for that. Only a
 * host arena gets its token stored.
 */
struct error *arena_allocate(struct arena *arena);

/* These need the device suspended. */
bool arena_is_ours(const struct arena *arena);
struct error *arena_put(const struct arena_write *write);
struct error *arena_get(uint64_t address, void *bytes, uint64_t size);

/* In a host arena, with or without the debugger. */
struct error *arena_exchange(const struct arena *arena, const struct access *access, void *bytes);
