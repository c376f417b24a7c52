/* One function of a cubin with all that it reaches, put into a payload and bound to a live module.
 */
#pragma once

#include "linker/payload.h"
#include "linker/reach.h"
#include "linker/resident_module.h"

/* The register pair in which the standard calling convention passes the return address. */
enum { RETURN_ADDRESS = 20 };

struct unit {
	struct payload *payload;
	const struct resident_module *resident_module;
	const struct object *object;
	const struct function
		*kernel; /* the kernel whose launch binds the banks; NULL for a device function */
	struct words *warnings;
	struct source_origin origin; /* of the code that the unit replaces */
	/* `kernel` is in another module than the resident one, and has that module's banks. */
	bool is_abroad;
	/* Filled in by unit_open(). */
	struct reach reach;    /* the code that is in the payload */
	uint64_t *sections;    /* by section: its offset in the payload, or 0 */
	struct place *symbols; /* by symbol, as far as they are used */
	uint32_t *borrowed;    /* the sections of the module's functions that the unit calls */
	size_t *new_variables; /* the indices in payload->new_variables that the unit uses */
	size_t borrowed_count, new_variable_count;
	/* Filled in by banks_bind(). */
	uint64_t window, window_size;
	unsigned handle;
	bool unportable; /* binding failed for a reason that variant.portable removes */
};

/* The caller sets the members up to `is_abroad`. Call unit_free() after an error too. */
struct error *unit_open(struct unit *unit, uint32_t section);
void unit_free(struct unit *unit);

/* In place of unit_open(), for code that stays in its cubin. Only new variables go to the payload.
 */
void unit_open_in_module(struct unit *unit, uint32_t section);

/*
 * Finds where a variable lies. After unit_open_in_module(), a variable that is private to this
 * version of the code gets PLACE_UNKNOWN.
 */
struct error *unit_bind_variable(struct unit *unit, uint32_t index, struct place *ret);

/* Returns the resident module's symbol that corresponds to the new code's `symbol`, or 0. */
uint32_t unit_counterpart(const struct unit *unit, uint32_t symbol);

/*
 * Adds fixups for the relocations of a section's bytes from `start` to `end`, which lie at `at` in
 * the payload.
 */
struct error *unit_relocate(struct unit *unit, uint32_t section, uint64_t start, uint64_t end,
			    uint64_t at);

/*
 * Returns the offset of an entry point for the code at `target` in the payload, and adds a stub if
 * one is needed. Unless `kernel` is 0, the stub is for callers whose return address is relative to
 * the address `kernel`.
 */
uint64_t unit_add_entrance(const struct unit *unit, uint64_t target, uint64_t kernel);
