/* GPU memory of our own in the target. */
#pragma once

#include "driver/driver.h"

/* Fills in an arena that has its device and least size. Releases the debugger and takes it again.
 */
struct error *arena_allocate(struct arena *arena);

/* These need the device suspended. */
bool arena_is_ours(const struct arena *arena);
struct error *arena_put(const struct arena_write *write);
struct error *arena_get(uint64_t address, void *bytes, uint64_t size);
