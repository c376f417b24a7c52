/* Finding room for an annex. A patch's room is free again once the patch has been reverted. */
#pragma once

#include "engine/lock.h"

struct room {
	struct arena arena;
	uint64_t address, size;
};

/*
 * Starts a command, and ends it if it must allocate. Avoids the `taken` rooms, which no patch has
 * yet. A warp may still be in the room, so whoever fills it must wait for that warp to leave.
 */
struct error *room_find(struct program *program, uint32_t device, uint64_t size,
			const struct room *taken, size_t taken_count, struct room *ret);

/* Likewise, in host memory that the device can reach. */
struct error *room_find_in_host(struct program *program, uint32_t device, uint64_t size,
				struct room *ret);

/* Within a command: fills a room that no code leads to yet. */
struct error *room_fill(struct program *program, const struct room *room, const uint8_t *content,
			uint32_t timeout_ms);

/* Within a command: fails if another request has taken the room while the lock was released. */
struct error *room_check(struct program_lock *lock, const struct room *room);

/* Finds room->size bytes in the arenas that there are, of the kind that room->arena.host tells. */
bool room_search(struct program *program, uint32_t device, const struct room *taken,
		 size_t taken_count, struct room *room);
