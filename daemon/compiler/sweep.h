/* A sweep as people type it: 'BLOCK=64,128 num_stages=2,3' stands for four combinations. */
#pragma once

#include "base/error.h"
#include "base/words.h"

enum { MOST_COMBINATIONS = 256 };

struct sweep {
	struct sweep_axis {
		char *name;
		struct words values;
	} * axes;
	size_t axis_count, combinations;
};

/* Call sweep_free() after an error too. */
struct error *sweep_parse(const char *text, struct sweep *ret);
void sweep_free(struct sweep *sweep);

/* The value that an axis has in a combination. The last axis changes fastest. */
const char *sweep_value(const struct sweep *sweep, size_t combination, size_t axis);

/* A shape's expressions, with the combination's value for each name. The caller frees them. */
char *sweep_substitute(const struct sweep *sweep, size_t combination, const char *expressions);
