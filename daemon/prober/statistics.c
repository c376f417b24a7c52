#include "prober/statistics.h"

#include <math.h>

void series_free(struct series *series)
{
	free(series->values);
}

static int compare_values(const void *one, const void *other)
{
	double a = *(const double *)one, b = *(const double *)other;
	return (a > b) - (a < b);
}

double series_quantile(struct series *series, double share)
{
	qsort(series->values, series->count, sizeof *series->values, compare_values);
	double place = share * (double)(series->count - 1);
	size_t below = (size_t)place, above = MIN(below + 1, series->count - 1);
	return series->values[below] +
	       (series->values[above] - series->values[below]) * (place - (double)below);
}

static double signed_sum(const struct series *series, uint32_t signs)
{
	double sum = 0;
	for (size_t i = 0; i < series->count; i++)
		sum += signs >> i & 1 ? -series->values[i] : series->values[i];
	return fabs(sum);
}

double chance_of_noise(const struct series *differences)
{
	const double rounding = 1e-9;
	uint32_t ways = UINT32_C(1) << differences->count, as_far = 0;
	double seen = signed_sum(differences, 0);
	for (uint32_t signs = 0; signs < ways; signs++)
		as_far += signed_sum(differences, signs) >= seen - rounding;
	return (double)as_far / ways;
}
