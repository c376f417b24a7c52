/* Finding room for an annex. A patch's room is free again once the patch has been reverted. */
#pragma once

#include "engine/program.h"

struct room {
	struct arena arena;
	uint64_t address, size;
};

/*
 * Outside a command; it runs commands of its own. Avoids the `taken` rooms, which no patch has yet.
 * A warp may still be in the room, so whoever fills it must wait for that warp to leave.
 */
struct error *room_find(struct program *program, uint32_t device, uint64_t size,
			const struct room *taken, size_t taken_count, struct room *ret);

/* Likewise, in host memory that the device can reach. */
struct error *room_find_in_host(struct program *program, uint32_t device, uint64_t size,
				struct room *ret);

/* Finds room->size bytes in the arenas that there are, of the kind that room->arena.host tells. */
bool room_search(struct program *program, uint32_t device, const struct room *taken,
		 size_t taken_count, struct room *room);
