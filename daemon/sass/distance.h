/* How far apart two shapes are: the count of modifiers and operand traits that only one has. */
#pragma once

#include "base/base.h"

struct traits {
	uint64_t bits[8];
};

struct traits traits_of(const char *shape);
int traits_distance(const struct traits *a, const struct traits *b);
