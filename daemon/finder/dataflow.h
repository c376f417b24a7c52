/* Where the value in a register may come from. Stores have no types, so those follow from that. */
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
	struct lines *earlier; /* likewise: those that can run just before it */
	enum real *stored;     /* likewise: the type that it stores for certain */
	bool has_bulk_stores;
};

struct dataflow dataflow_make(const struct listing *listing);
void dataflow_free(struct dataflow *flow);

/* Appends the lines that may have been the last to write the register before that line runs. */
void dataflow_writers(const struct dataflow *flow, size_t line, int number, struct lines *ret);

/*
 * The registers of a store that are known to have floating-point numbers on their way to global
 * memory. Of an f64 it gives the pair. It gives how many there are, and 0 for any other line.
 */
size_t dataflow_stored(const struct dataflow *flow, size_t line,
		       struct real_operand ret[MOST_REALS]);
