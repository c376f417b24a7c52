/* Comparing two states of a capture's memory, value by value. */
#pragma once

#include "inspector/datatype.h"
#include "trial/buffers.h"

/* A real value is within it if |got - expected| <= atol + rtol * |expected|. */
struct tolerance {
	double rtol, atol;
};

struct difference {
	uint64_t count;		/* of values whose bits differ */
	uint64_t beyond;	/* those of them that the tolerance does not cover */
	uint64_t first;		/* the index of the first of the latter, or else of the former */
	uint64_t expected, got; /* its bits */
	double largest_error;	/* infinite between a NaN and a number; 0 for bytes of no type */
	struct span bytes;	/* from the first that differs to the last */
};

/*
 * Gives one for each buffer, and the caller frees them. `types` has one for each too, and a NULL
 * there or for all stands for bytes. The tolerance covers only what the unchanged kernel writes.
 */
struct difference *differences_of(const struct buffers *buffers,
				  const struct datatype *const *types, struct tolerance tolerance,
				  const uint8_t *expected, const uint8_t *got);

/* Likewise as bytes, with no tolerance. */
struct difference *byte_differences_of(const struct buffers *buffers, const uint8_t *expected,
				       const uint8_t *got);

/* The least that has both. Either may be empty. */
struct span span_around(struct span one, struct span other);
