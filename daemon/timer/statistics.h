/* Statistics over measured times. */
#pragma once

#include "base/base.h"

/* The same code runs up to this fraction faster or slower at another address. */
#define PLACEMENT_SHARE 0.01

struct sample {
	double *values;
	size_t count;
};

void sample_free(struct sample *sample);

void sample_add_all(struct sample *sample, const struct sample *more);

/* The sample must not be empty. */
double sample_mean(const struct sample *sample);

/*
 * Returns the value below which that share of the values lies. It sorts the sample, which must not
 * be empty.
 */
double sample_quantile(struct sample *sample, double share);

/*
 * A sign-flip permutation test: returns the probability that random signs on the differences give a
 * sum at least as far from 0. It tries every combination, so pass 20 differences at most.
 */
double chance_of_noise(const struct sample *differences);
