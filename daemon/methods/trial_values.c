/* Trials as JSON. */
#include <math.h>

#include "methods/trials.h"
#include "timer/statistics.h"

static json_t *json_sizes(const uint32_t *sizes)
{
	return json_index((struct triple){ sizes[0], sizes[1], sizes[2] });
}

json_t *json_launch_facts(const struct launch_facts *launch)
{
	return json_pack("{so so sI}", "grid_size", json_sizes(launch->dimensions + GRID_X),
			 "block_size", json_sizes(launch->dimensions + BLOCK_X), "shared",
			 (json_int_t)launch->dimensions[SHARED_BYTES]);
}

json_t *json_buffer(const struct buffer *buffer, const char *title)
{
	return json_pack("{so ss so? so? so}", "title", json_printable(title), "kind",
			 buffer_kind_names[buffer->kind], "argument",
			 buffer->argument >= 0 ? json_integer(buffer->argument) : NULL, "member",
			 buffer->member >= 0 ? json_integer(buffer->member) : NULL, "address",
			 json_address(buffer->address));
}

static json_t *json_error_size(const struct datatype *type, const struct difference *difference)
{
	if (type->kind == KIND_HEX)
		return NULL;
	return isinf(difference->largest_error) ? json_string("inf")
						: json_real(difference->largest_error);
}

static json_t *json_mismatch(const struct mismatch *mismatch)
{
	const struct difference *difference = &mismatch->difference;
	const struct datatype *type = mismatch->type ? mismatch->type : datatype_of(KIND_HEX, 1);
	json_t *item = json_buffer(&mismatch->buffer, mismatch->title);
	json_object_update_new(item,
			       json_pack("{so? ss sI sI sI so so so? sI so?}", "name",
					 mismatch->name ? json_printable(mismatch->name) : NULL,
					 "type", type->name, "count", (json_int_t)difference->count,
					 "beyond_tolerance", (json_int_t)difference->beyond,
					 "first", (json_int_t)difference->first, "expected",
					 json_value(type, &difference->expected), "got",
					 json_value(type, &difference->got), "largest_error",
					 json_error_size(type, difference), "own_count",
					 (json_int_t)mismatch->spread.count, "own_error",
					 json_error_size(type, &mismatch->spread)));
	return item;
}

static json_t *json_fault(const struct trial_fault *fault)
{
	return json_pack("{so so? so? so? so so? so? so?}", "cause", json_printable(fault->cause),
			 "offset", fault->instruction ? json_address(fault->offset) : NULL, "text",
			 fault->instruction ? json_printable(fault->instruction) : NULL, "source",
			 fault->chain.count ? json_printable(*fault->chain.items) : NULL, "chain",
			 json_words(&fault->chain), "block",
			 fault->has_block ? json_index(fault->block) : NULL, "thread",
			 fault->has_thread ? json_index(fault->thread) : NULL, "address",
			 fault->has_address ? json_address(fault->address) : NULL);
}

static json_t *json_speed(const struct speed *speed)
{
	const char *verdict = speed->rounds < CONFIDENT_ROUNDS	  ? "unsure"
			      : speed->high < 1 - PLACEMENT_SHARE ? "faster"
			      : speed->low > 1 + PLACEMENT_SHARE  ? "slower"
								  : "noise";
	return speed->rounds
		       ? json_pack("{sf sf sf sf sf si ss}", "old_us", speed->old_us, "new_us",
				   speed->new_us, "ratio", speed->ratio, "low", speed->low, "high",
				   speed->high, "rounds", speed->rounds, "verdict", verdict)
		       : NULL;
}

static json_t *json_trial(const struct trial *trial)
{
	json_t *differences = json_array(), *launch = NULL;
	for (size_t i = 0; i < trial->mismatch_count; i++)
		json_array_append_new(differences, json_mismatch(&trial->mismatches[i]));
	if (trial->verdict) {
		launch = json_launch_facts(&trial->launch);
		json_object_set_new(launch, "bytes", json_integer((json_int_t)trial->bytes));
	}
	return json_pack("{so ss sb so? so? so so? so? so?}", "kernel",
			 json_printable(trial->title), "verdict", verdict_names[trial->verdict],
			 "trusted", !trial->reason, "reason",
			 trial->reason ? json_printable(trial->reason) : NULL, "launch", launch,
			 "differences", differences, "fault",
			 trial->fault.cause ? json_fault(&trial->fault) : NULL, "cold",
			 json_speed(&trial->speeds[CACHE_COLD]), "warm",
			 json_speed(&trial->speeds[CACHE_WARM]));
}

json_t *json_unchecked(const char *title, const char *reason)
{
	return json_trial(&(struct trial){ (char *)title, .reason = (char *)reason });
}

json_t *json_trials(const struct examination *examination)
{
	json_t *list = json_array();
	for (size_t i = 0; examination && i < examination->count; i++)
		json_array_append_new(list, json_trial(&examination->trials[i]));
	return list;
}

void warn_of_trials(json_t *result, const struct examination *examination)
{
	for (size_t i = 0; examination && i < examination->count; i++)
		for (size_t j = 0; j < examination->trials[i].warnings.count; j++)
			add_warning(result, "%s", examination->trials[i].warnings.items[j]);
}
