/* Comparing two states of a capture's memory, value by value. */
#pragma once

#include "inspector/datatype.h"
#include "trial/buffers.h"

/*
 * A floating-point value is within the tolerance if |got - expected| <= atol + rtol * |expected|.
 */
struct tolerance {
	double rtol, atol;
};

struct difference {
	uint64_t count;	 /* of values whose bits differ */
	uint64_t beyond; /* differing values that the tolerance does not cover */
	/* The index of the first value beyond the tolerance, or else of the first that differs. */
	uint64_t first;
	uint64_t expected, got; /* the bits of the value at `first` */
	double largest_error;	/* infinite between a NaN and a number; 0 for bytes of no type */
	struct span bytes;	/* from the first differing value to the last */
};

/*
 * Returns an array with one difference for each buffer, which the caller frees. `types` has one
 * entry for each buffer. A NULL entry, or a NULL array, means untyped bytes. The tolerance covers
 * only what the unchanged kernel writes.
 */
struct difference *differences_of(const struct buffers *buffers,
				  const struct datatype *const *types, struct tolerance tolerance,
				  const uint8_t *expected, const uint8_t *got);

/* Like differences_of(), but compares bytes, with no tolerance. */
struct difference *byte_differences_of(const struct buffers *buffers, const uint8_t *expected,
				       const uint8_t *got);

/* Returns the smallest span that covers both spans. Either may be empty. */
struct span span_around(struct span one, struct span other);
