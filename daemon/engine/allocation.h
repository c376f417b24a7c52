/* Allocating in the arenas. A patch's allocation is free again once the patch has been
 * reverted. */
#pragma once

#include "engine/lock.h"

struct allocation {
	struct arena arena;
	uint64_t address, size;
};

/*
 * Allocates `size` bytes in an arena of the device. Starts a command, and ends the command if a new
 * arena is needed. Avoids the `taken` allocations, which no patch owns yet. A warp may still be
 * running in the range, so whoever fills it must wait for that warp to leave.
 */
struct error *allocation_find(struct program *program, uint32_t device, uint64_t size,
			      const struct allocation *taken, size_t taken_count,
			      struct allocation *ret);

/* Like allocation_find(), but in host memory that the device can reach. */
struct error *allocation_find_in_host(struct program *program, uint32_t device, uint64_t size,
				      struct allocation *ret);

/* Within a command: fills an allocation that no code leads to yet. */
struct error *allocation_fill(struct program *program, const struct allocation *allocation,
			      const uint8_t *content, uint32_t timeout_ms);

/* Within a command: fails if another request has taken the allocation while the lock was released.
 */
struct error *allocation_check(struct program_lock *lock, const struct allocation *allocation);

/*
 * Finds allocation->size free bytes in the existing arenas: in host arenas if
 * allocation->arena.host is set, and otherwise in device arenas.
 */
bool allocation_search(struct program *program, uint32_t device, const struct allocation *taken,
		       size_t taken_count, struct allocation *allocation);
