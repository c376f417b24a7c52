/*
 * Finds where the value in a register may come from. Stores are untyped, so the type of a stored
 * value is inferred from the instructions that wrote it.
 */
#pragma once

#include "editor/listing.h"
#include "finder/reals.h"

struct lines {
	size_t *items;
	size_t count;
};

void lines_free(struct lines *lines);

struct dataflow {
	const struct listing *listing;
	struct reals *reals;   /* by line */
	struct lines *earlier; /* by line: the lines that can run just before it */
	enum real *stored;     /* by line: the type that it certainly stores */
	bool has_bulk_stores;
};

struct dataflow dataflow_make(const struct listing *listing);
void dataflow_free(struct dataflow *flow);

/* Appends the lines that may have been the last to write the register before that line runs. */
void dataflow_writers(const struct dataflow *flow, size_t line, int number, struct lines *ret);

/*
 * Finds the registers of a store that are known to hold floating-point numbers bound for global
 * memory. An f64 counts once, as a pair. Returns their number, which is 0 for any other line.
 */
size_t dataflow_stored(const struct dataflow *flow, size_t line,
		       struct real_operand ret[MOST_REALS]);
