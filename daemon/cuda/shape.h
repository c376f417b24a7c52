/* Working out a shape for one launch. It allocates nothing, since the agent's hooks call it. */
#pragma once

#include "wire/shape.h"

struct reshaped {
	uint32_t dimensions[DIMENSION_COUNT];
	/* Only for a shape that has arguments. They point into the old launch's, or to `values`. */
	void *pointers[SHAPE_ARGUMENTS];
	uint64_t values[SHAPE_ARGUMENTS];
};

/*
 * NULL, or else a constant clause that says why there is no such launch: "an expression divides by
 * zero". Of the device's limits it knows none; a grid, block or cluster with a 0 is refused.
 */
const char *shape_evaluate(const struct shape *shape, const struct launch_values *old,
			   struct reshaped *ret);
