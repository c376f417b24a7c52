/*
 * Which lines run in the place of which instruction. Each instruction of a function as it was
 * loaded is a slot, and slots never move. So running warps, return addresses, jump tables and
 * function pointers all stay valid, whatever is inserted.
 */
#pragma once

#include "base/base.h"

#define NOWHERE SIZE_MAX

struct line_slot {
	size_t slot;
	bool own; /* the line stands for the slot's instruction; other lines were inserted */
};

/* Each line's slot, in the order of the slots. A slot may have no line. */
struct slot_map {
	struct line_slot *line_slots;
	size_t count, slot_count;
};

/* The first line of this slot or a later one; `count` if there is none. */
size_t slot_map_first(const struct slot_map *slot_map, size_t slot);

/* The slot's own line, or NOWHERE. */
size_t slot_map_own(const struct slot_map *slot_map, size_t slot);

/* Whether each slot has one line. */
bool slot_map_is_plain(const struct slot_map *slot_map);

/*
 * Converts an offset to a position. An offset counts slots and a position counts lines, both in
 * bytes. Either may lie outside the function.
 */
int64_t slot_map_position(const struct slot_map *slot_map, int64_t offset);

/* Converts a position to an offset. Returns false if the position is not the start of a slot. */
bool slot_map_offset(const struct slot_map *slot_map, int64_t position, int64_t *ret);

struct pending_line {
	struct line_slot line_slot; /* its slot is NOWHERE until it has one */
	size_t target;		    /* the line that it branches to, or NOWHERE */
	bool changed;
	bool stays; /* it should not be moved to an annex */
	bool calls; /* the line is a call, so the next line must start a slot */
};

/* Gives a slot to each line that has none yet. */
struct slot_map slot_map_make(struct pending_line *pending_lines, size_t count, size_t slot_count);
