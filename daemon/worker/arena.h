/* Arenas: memory that cudalive allocates in the target. */
#pragma once

#include "wire/state.h"

/*
 * Allocates an arena whose device and least size are set, and releases the debugger to do so. Only
 * a host arena gets its token stored.
 */
struct error *arena_allocate(struct arena *arena);

/* These need the device suspended. */
bool arena_is_ours(const struct arena *arena);
struct error *arena_put(const struct arena_write *write);
struct error *arena_get(uint64_t address, void *bytes, uint64_t size);

/* Reads or writes in a host arena, with or without the debugger. */
struct error *arena_exchange(const struct arena *arena, const struct access *access, void *bytes);
