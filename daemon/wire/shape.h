/*
 * The shape of a redirected launch, as expressions over the launch that the program makes. The
 * daemon compiles them, and the agent evaluates them at each launch. No field here ever moves.
 */
#pragma once

#include "base/base.h"

enum dimension {
	GRID_X,
	GRID_Y,
	GRID_Z,
	BLOCK_X,
	BLOCK_Y,
	BLOCK_Z,
	SHARED_BYTES, /* dynamic shared memory */
	CLUSTER_X,    /* a launch without a cluster attribute has 1 in these */
	CLUSTER_Y,
	CLUSTER_Z,
	DIMENSION_COUNT,
};

/* A step pushes a value, or replaces the top two with one. Values are signed 64-bit integers. */
enum shape_op {
	SHAPE_NUMBER,	 /* pushes `value` */
	SHAPE_DIMENSION, /* the old launch's dimension whose index is `value` */
	SHAPE_SIGNED, /* the old launch's argument whose index is `value`, of 1, 2, 4 or 8 bytes */
	SHAPE_UNSIGNED,
	SHAPE_ADD,
	SHAPE_SUBTRACT,
	SHAPE_MULTIPLY,
	SHAPE_DIVIDE, /* division and remainder are as in C */
	SHAPE_REMAINDER,
	SHAPE_MIN,
	SHAPE_MAX,
	SHAPE_CDIV, /* rounds up */
};

enum { SHAPE_STEPS = 256, SHAPE_DEPTH = 32, SHAPE_ARGUMENTS = 128 };

struct shape_step {
	int64_t op, value;
};

/* A run of steps. An empty one leaves its dimension as the program has it. */
struct shape_expression {
	uint16_t first, count;
};

enum shape_conversion {
	/* Copies the old argument that the expression's one step names, of any size. */
	CONVERT_COPY,
	CONVERT_SIGNED, /* the value, which must fit `size` bytes */
	CONVERT_UNSIGNED,
	CONVERT_FLOAT, /* to the nearest float or double */
	CONVERT_BITS,  /* the value's low bytes, whatever they are */
};

struct shape_argument {
	struct shape_expression expression;
	uint16_t conversion, size;
};

/* A shape that is all zero leaves the program's launch unchanged. */
struct shape {
	struct shape_expression dimensions[DIMENSION_COUNT];
	uint32_t has_arguments; /* if 0, the old arguments are passed on */
	uint32_t argument_count;
	struct shape_argument arguments[SHAPE_ARGUMENTS];
	struct shape_step steps[SHAPE_STEPS];
};

/* Where a kernel's parameter lies in its parameter buffer. */
struct parameter {
	uint32_t offset, size;
};

/*
 * A launch as expressions see it. Its arguments are in `pointers`, or in `buffer` if `pointers` is
 * NULL.
 */
struct launch_values {
	uint32_t dimensions[DIMENSION_COUNT];
	const struct parameter *parameters;
	uint32_t parameter_count;
	void *const *pointers;
	const uint8_t *buffer;
};

static inline void *launch_argument(const struct launch_values *launch, size_t index)
{
	return launch->pointers ? launch->pointers[index]
				: (void *)(launch->buffer + launch->parameters[index].offset);
}

/* Lays the launch's arguments out as in a parameter buffer. */
static inline void launch_pack(const struct launch_values *launch, uint8_t *buffer)
{
	for (size_t i = 0; i < launch->parameter_count; i++)
		memcpy(buffer + launch->parameters[i].offset, launch_argument(launch, i),
		       launch->parameters[i].size);
}
