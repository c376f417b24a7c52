/*
 * Evaluates a shape for one launch. This code allocates nothing, since the agent's hooks call it.
 */
#pragma once

#include "wire/shape.h"

struct reshaped {
	uint32_t dimensions[DIMENSION_COUNT];
	/* Set only for a shape with arguments. Each points to an old argument, or into `values`. */
	void *pointers[SHAPE_ARGUMENTS];
	uint64_t values[SHAPE_ARGUMENTS];
};

/*
 * Returns NULL, or a constant clause that says why the launch is invalid, such as "an expression
 * divides by zero". It checks no device limits, but refuses a grid, block or cluster with a 0.
 */
const char *shape_evaluate(const struct shape *shape, const struct launch_values *old,
			   struct reshaped *ret);
