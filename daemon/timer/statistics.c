#include "timer/statistics.h"

#include <math.h>

void sample_free(struct sample *sample)
{
	free(sample->values);
}

void sample_add_all(struct sample *sample, const struct sample *more)
{
	for (size_t i = 0; i < more->count; i++)
		*APPEND(sample->values, sample->count) = more->values[i];
}

double sample_mean(const struct sample *sample)
{
	double sum = 0;
	for (size_t i = 0; i < sample->count; i++)
		sum += sample->values[i];
	return sum / (double)sample->count;
}

static int compare_values(const void *one, const void *other)
{
	double a = *(const double *)one, b = *(const double *)other;
	return (a > b) - (a < b);
}

double sample_quantile(struct sample *sample, double share)
{
	qsort(sample->values, sample->count, sizeof *sample->values, compare_values);
	double place = share * (double)(sample->count - 1);
	size_t below = (size_t)place, above = MIN(below + 1, sample->count - 1);
	return sample->values[below] +
	       (sample->values[above] - sample->values[below]) * (place - (double)below);
}

static double signed_sum(const struct sample *sample, uint32_t signs)
{
	double sum = 0;
	for (size_t i = 0; i < sample->count; i++)
		sum += signs >> i & 1 ? -sample->values[i] : sample->values[i];
	return fabs(sum);
}

double chance_of_noise(const struct sample *differences)
{
	const double rounding = 1e-9;
	uint32_t ways = UINT32_C(1) << differences->count, as_far = 0;
	double seen = signed_sum(differences, 0);
	for (uint32_t signs = 0; signs < ways; signs++)
		as_far += signed_sum(differences, signs) >= seen - rounding;
	return (double)as_far / ways;
}
