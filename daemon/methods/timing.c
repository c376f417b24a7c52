/* kernel.time and patch.compare. */
#include <math.h>

#include "backend/arrivals.h"
#include "methods/handlers.h"
#include "timer/comparison.h"
#include "timer/recorded.h"
#include "timer/stamped.h"

enum { TIMED_LAUNCHES = 100, COMPARED_LAUNCHES = 30, ROUNDS = 10 };
#define MOST_CHANCE 0.01

struct recorder call_recorder(struct call *call)
{
	const char *name = param_string(call, "source");
	struct recorder recorder = { &call->request.lock, call->target->live, call_is_abandoned };
	while (name && strcasecmp(time_source_names[recorder.source], name) != 0)
		recorder.source++;
	return recorder;
}

/* With "launches" and no "timeout_ms", the timer waits as long as launches keep coming. */
static struct timer call_timer(struct call *call, const struct recorder *recorder, int64_t launches)
{
	return (struct timer){ *recorder,
			       { recorder->lock, recorder->live, call_progress(call) },
			       (uint32_t)param_int(call, "launches", launches),
			       param_change_options(call),
			       param_int(call, "launches", 0) &&
				       param_int(call, "timeout_ms", -1) < 0 };
}

static void describe_source(json_t *result, const struct timer *timer)
{
	CLEANUP(words_free) struct words warnings = { 0 };
	timer_explain(timer, &warnings);
	set_warnings(result, &warnings);
	json_object_set_new(result, "source",
			    json_string(time_source_names[timer->recorder.source]));
}

static json_t *json_times(struct sample *times, uint64_t wanted)
{
	static const char *const names[] = { "least_us", "lower_quartile_us", "median_us",
					     "upper_quartile_us", "most_us" };
	json_t *item = json_pack("{sI sI}", "launches", (json_int_t)times->count, "requested",
				 (json_int_t)wanted);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		json_object_set_new(item, names[i],
				    json_real(sample_quantile(times, (double)i / 4)));
	return item;
}

static struct error *measure(struct call *call, struct timer *timer)
{
	CLEANUP(sample_free) struct sample times = { 0 };
	const char *kernel = param_string(call, "kernel");
	TRY(timer_has_probes(timer) ? stamped_start(timer, kernel) : recorded_start(timer, kernel));
	TRY(timer_has_probes(timer) ? stamped_sample(timer, !call->target->hold, &times)
				    : recorded_sample(timer, &times));
	const struct catalog *catalog = &call->target->program.catalog;
	struct function *running =
		catalog_follow(catalog, catalog_at(catalog, timer->site.address));
	call->result = json_times(&times, timer->wanted);
	json_object_set_new(call->result, "kernel", json_printable(function_demangled(running)));
	describe_source(call->result, timer);
	return NULL;
}

static struct error *time_kernel(struct call *call, const struct recorder *recorder)
{
	struct timer timer = call_timer(call, recorder, TIMED_LAUNCHES);
	struct error *err = measure(call, &timer);
	return error_first(timer_stop(&timer), err);
}

/* A difference within `least` counts as noise, however steady it is. */
static json_t *json_verdict(const struct sample *differences, double least)
{
	double chance = chance_of_noise(differences), mean = sample_mean(differences);
	return json_pack("{sf ss}", "chance", chance, "verdict",
			 chance >= MOST_CHANCE || fabs(mean) < least ? "noise"
			 : mean < 0				     ? "faster"
								     : "slower");
}

static json_t *json_step(const struct comparison *comparison, double least_share)
{
	CLEANUP(sample_free) struct sample changes = { 0 };
	const struct sample *with = &comparison->paces[0], *without = &comparison->paces[1];
	if (with->count < comparison->rounds || without->count < comparison->rounds)
		return NULL;
	for (size_t i = 0; i < comparison->rounds; i++)
		*APPEND(changes.values, changes.count) = log(without->values[i] / with->values[i]);
	json_t *step =
		json_pack("{sf sf sf}", "with_per_second", sample_mean(with), "without_per_second",
			  sample_mean(without), "change", expm1(sample_mean(&changes)));
	json_object_update_new(step, json_verdict(&changes, least_share));
	return step;
}

static struct error *compare_patch(struct call *call, const struct recorder *recorder)
{
	CLEANUP(comparison_free)
	struct comparison comparison = { call_timer(call, recorder, COMPARED_LAUNCHES),
					 (uint32_t)param_int(call, "patch", 0),
					 (uint32_t)param_int(call, "rounds", ROUNDS) };
	TRY(comparison_run(&comparison, param_string(call, "kernel")));
	uint64_t each = comparison.timer.wanted / 2;
	double least_share = comparison.is_redirect ? PLACEMENT_SHARE : 0;
	call->result = json_pack("{si so so sf so?}", "patch", comparison.patch, "with",
				 json_times(&comparison.with, each), "without",
				 json_times(&comparison.without, each), "difference_us",
				 sample_mean(&comparison.differences), "step",
				 json_step(&comparison, least_share));
	json_object_update_new(
		call->result,
		json_verdict(&comparison.differences,
			     least_share * sample_quantile(&comparison.without, 0.5)));
	describe_source(call->result, &comparison.timer);
	return NULL;
}

/*
 * Unless the client has chosen a source of times, probes are used where the agent cannot measure.
 */
static struct error *with_best_source(struct call *call,
				      struct error *(*job)(struct call *, const struct recorder *))
{
	TRY(call_lock_live(call));
	TRY(call_open_request(call));
	struct recorder recorder = call_recorder(call);
	if (recorder.source)
		return job(call, &recorder);
	if (live_arrivals_at(recorder.live) && !call->target->hold) {
		autofree struct error *err = job(call, &recorder);
		if (!err || err->code != ERR_NO_FAST_ROUTE)
			return TAKE(err);
	}
	recorder.source = SOURCE_PROBES;
	return job(call, &recorder);
}

struct error *handle_time(struct call *call)
{
	return with_best_source(call, time_kernel);
}

struct error *handle_compare(struct call *call)
{
	return with_best_source(call, compare_patch);
}
