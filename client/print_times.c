/* Results about how long kernels take. */
#include "client/print.h"

static double number_of(json_t *object, const char *name)
{
	return json_number_value(json_object_get(object, name));
}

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

void print_comparison(json_t *result)
{
	json_t *without = json_object_get(result, "without");
	double difference = number_of(result, "difference_us");
	bool noise = strcmp(text_of(result, "verdict"), "noise") == 0;
	print_times("   with", json_object_get(result, "with"));
	print_times("without", without);
	print_line("patch %lld is %s: %+.2f us, or %+.1f%% (p = %.3f)", int_of(result, "patch"),
		   noise ? "within the noise" : text_of(result, "verdict"), difference,
		   100 * difference / number_of(without, "median_us"), number_of(result, "chance"));
}
