/* Results that are read before they can have arrived. */
#pragma once

#include "editor/listing.h"

/* The shortest time in which any arithmetic result can be read, in cycles. */
enum { SHORTEST_LATENCY = 4 };

struct early_read {
	size_t reader, producer; /* lines */
	unsigned operands;	 /* a mask of the reader's operands, as in usage.read */
	int first_register;
	unsigned barrier; /* the producer's barrier, which was not waited on; or NO_BARRIER */
};

/*
 * Lists the early reads, and returns their count. If several lines set one barrier for the same
 * registers, a reader is listed with only one of those lines. The caller frees the array.
 */
size_t early_reads_find(const struct listing *listing, struct early_read **ret);
