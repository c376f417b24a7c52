/*
 * Follows a bad value (a NaN or, on request, an infinity) back from a store, through the
 * instructions that one launch has logged.
 */
#pragma once

#include "finder/dataflow.h"
#include "finder/event_log.h"
#include "finder/nan_probe.h"

/* The causes of a bad value, from the least to the most informative. */
enum cause {
	CAUSE_UNKNOWN,
	CAUSE_MEMORY,
	CAUSE_TENSOR, /* a tensor instruction, whose operands no single thread has */
	CAUSE_ARGUMENT,
	CAUSE_CONSTANT, /* an instruction that yields a bad value whatever its operands */
	CAUSE_MADE,
};

/* What a site has logged in one launch. */
struct witness {
	const struct nan_probe *nan_probe; /* NULL where the line is not watched */
	const struct event *event;	   /* NULL if the line had no bad value */
};

struct verdict {
	enum cause cause;
	size_t line;
	/* The nearest event with the value; that of `line`, if it has one. */
	struct witness witness;
};

/* Marks the lines of all arithmetic that can feed the stores: their backward slice. */
void cause_mark_slice(const struct dataflow *flow, const struct lines *stores, bool *marks);

/* Finds the cause of a bad store. `lines` has an entry for each line of the listing. */
struct verdict cause_find(const struct dataflow *flow, const struct witness *lines,
			  struct witness store, bool with_inf);

/* The words that an event has for one of its NaN probe's values. */
const uint32_t *witness_words(struct witness witness, size_t index);

/* Whether the line is a step of a division, by its use of a reciprocal. */
bool cause_divides(const struct dataflow *flow, size_t line);
