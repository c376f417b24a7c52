/* What is made of measured times. */
#pragma once

#include "base/base.h"

enum { MOST_PAIRS = 20 };

struct series {
	double *values;
	size_t count;
};

void series_free(struct series *series);

/* The value below which that share of them lies. It sorts them, and needs one at least. */
double series_quantile(struct series *series, double share);

/* How often tossing a coin for each difference's sign would give a sum as far from 0. */
double chance_of_noise(const struct series *differences);
