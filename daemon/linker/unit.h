/* One function of a cubin with all that it reaches, put into a payload and bound to a live module.
 */
#pragma once

#include "linker/payload.h"
#include "linker/reach.h"
#include "linker/resident_module.h"

/* The register pair in which the standard convention passes it. */
enum { RETURN_ADDRESS = 20 };

struct unit {
	struct payload *payload;
	const struct resident_module *resident_module;
	const struct object *object;
	const struct function
		*kernel; /* whose launch binds the banks; NULL for a device function */
	struct words *warnings;
	struct source_origin origin; /* of the code that it replaces */
	bool is_abroad; /* the kernel lies in another module than the resident one, and has its
			 * banks
			 */
	/* Filled in by unit_open(). */
	struct reach reach;    /* the code that is in the payload */
	uint64_t *sections;    /* by section: its offset in the payload, or 0 */
	struct place *symbols; /* by symbol, as far as they are used */
	uint32_t *borrowed;    /* the sections of the module's functions that it calls */
	size_t *new_variables; /* indices in the payload's, of those that it uses */
	size_t borrowed_count, new_variable_count;
	/* Filled in by banks_bind(). */
	uint64_t window, window_size;
	unsigned handle;
	bool unportable; /* it has failed for a reason that struct variant's `portable` removes */
};

/* The members up to `is_abroad` have been set. unit_free() is owed after an error too. */
struct error *unit_open(struct unit *unit, uint32_t section);
void unit_free(struct unit *unit);

/* In place of unit_open(), for code that stays in its cubin. Only new variables go to the payload.
 */
void unit_open_in_module(struct unit *unit, uint32_t section);

/* Finds where a variable lies. In a module, one that goes with this version gets no place. */
struct error *unit_bind_variable(struct unit *unit, uint32_t index, struct place *ret);

/* The module's symbol that this one stands for, or 0. */
uint32_t unit_counterpart(const struct unit *unit, uint32_t symbol);

/* Notes the relocations of a section's bytes from `start` to `end`, which lie at `at` in the
 * payload.
 */
struct error *unit_relocate(struct unit *unit, uint32_t section, uint64_t start, uint64_t end,
			    uint64_t at);

/*
 * Gives the offset of a way into the code at `target` in the payload. Unless `kernel` is 0, it is
 * for callers whose return address counts from that address.
 */
uint64_t unit_add_entrance(const struct unit *unit, uint64_t target, uint64_t kernel);
