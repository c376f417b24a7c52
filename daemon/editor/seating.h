/*
 * Which lines run in the place of which instruction. Each instruction of a function as it was
 * loaded is a slot, and slots never move. So running warps, return addresses, jump tables and
 * function pointers all stay valid, whatever is inserted.
 */
#pragma once

#include "base/base.h"

#define NOWHERE SIZE_MAX

struct seat {
	size_t slot;
	bool own; /* it stands for the slot's instruction; the slot's other lines were inserted */
};

/* A seat for each line, in the order of the slots. A slot may have no line. */
struct seating {
	struct seat *seats;
	size_t count, slot_count;
};

/* The first line of this slot or a later one; `count` if there is none. */
size_t seating_first(const struct seating *seating, size_t slot);

/* The slot's own line, or NOWHERE. */
size_t seating_own(const struct seating *seating, size_t slot);

/* Whether each slot has one line. */
bool seating_is_plain(const struct seating *seating);

/* An offset counts slots and a position counts lines, both in bytes. Either may lie outside. */
int64_t seating_position(const struct seating *seating, int64_t offset);

/* False for a position that is not the start of a slot. */
bool seating_offset(const struct seating *seating, int64_t position, int64_t *ret);

struct guest {
	struct seat seat; /* its slot is NOWHERE until it has one */
	size_t target;	  /* the line that it branches to, or NOWHERE */
	bool changed;
	bool stays; /* it should not be moved to an annex */
	bool calls; /* so the next line must start a slot */
};

/* Seats the lines that have no slot yet. */
struct seating seating_make(struct guest *guests, size_t count, size_t slot_count);
