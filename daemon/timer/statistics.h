/* What is made of measured times. */
#pragma once

#include "base/base.h"

/* The same code runs up to this much faster or slower at another address. */
#define PLACEMENT_SHARE 0.01

struct sample {
	double *values;
	size_t count;
};

void sample_free(struct sample *sample);

void sample_add_all(struct sample *sample, const struct sample *more);

/* It needs one at least. */
double sample_mean(const struct sample *sample);

/* The value below which that share of them lies. It sorts them, and needs one at least. */
double sample_quantile(struct sample *sample, double share);

/* How often tossing a coin for each difference's sign would give a sum as far from 0. It tries
 * every way, so give it 20 at most. */
double chance_of_noise(const struct sample *differences);
