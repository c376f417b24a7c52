/* Results that are read before they can have arrived. */
#pragma once

#include "editor/listing.h"

/* The shortest time in which any arithmetic result can be read, in cycles. */
enum { SHORTEST_LATENCY = 4 };

struct early_read {
	size_t reader, producer; /* lines */
	unsigned operands;	 /* a mask of the reader's, by their places in struct usage */
	int first_register;
	unsigned barrier; /* the producer's, which was not waited on; or NO_BARRIER */
};

/*
 * Where several lines set one barrier for the same registers, a reader is listed with one of them.
 * Gives the count. The caller frees the array.
 */
size_t early_reads_find(const struct listing *listing, struct early_read **ret);
