/* Results about how long kernels take. */
#include "client/print/print.h"

static void print_times(const char *title, json_t *times)
{
	print_line("%s: median %.2f us, half within %.2f to %.2f, all %lld within %.2f to %.2f",
		   title, number_of(times, "median_us"), number_of(times, "lower_quartile_us"),
		   number_of(times, "upper_quartile_us"), int_of(times, "launches"),
		   number_of(times, "least_us"), number_of(times, "most_us"));
}

void print_time(json_t *result)
{
	print_times(text_of(result, "kernel"), result);
}

static const char *verdict_of(json_t *result)
{
	const char *verdict = text_of(result, "verdict");
	return strcmp(verdict, "noise") == 0 ? "equal within the noise" : verdict;
}

void print_comparison(json_t *result)
{
	json_t *without = json_object_get(result, "without");
	double difference = number_of(result, "difference_us");
	json_t *step = json_object_get(result, "step");
	print_times("   with", json_object_get(result, "with"));
	print_times("without", without);
	print_line("patch %lld is %s: %+.2f us, or %+.1f%% (p = %.3f)", int_of(result, "patch"),
		   verdict_of(result), difference,
		   100 * difference / number_of(without, "median_us"), number_of(result, "chance"));
	if (json_is_object(step))
		print_line("the whole program is %s: %+.1f%% in the time of a step, with %.0f "
			   "launches a second against %.0f (p = %.3f)",
			   verdict_of(step), 100 * number_of(step, "change"),
			   number_of(step, "with_per_second"),
			   number_of(step, "without_per_second"), number_of(step, "chance"));
}
