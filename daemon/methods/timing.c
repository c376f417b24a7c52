/* kernel.time and patch.compare. */
#include "base/cancel.h"
#include "methods/dispatch.h"
#include "methods/handlers.h"
#include "timer/contest.h"

enum { TIMED_LAUNCHES = 100, COMPARED_LAUNCHES = 30, ROUNDS = 10 };
#define MOST_CHANCE 0.01

static bool is_abandoned(void)
{
	return cancel_requested() ||
	       (dispatch_outlet && dispatch_outlet->state(dispatch_outlet) == OUTLET_CLOSED);
}

/* Whoever asks for a number of launches, and sets no time limit, waits while launches come. */
static struct timer call_timer(struct call *call, int64_t launches)
{
	return (struct timer){ { &call->request.lock, call->target->live, call_progress(call) },
			       (uint32_t)param_int(call, "launches", launches),
			       param_change_options(call),
			       param_int(call, "launches", 0) &&
				       param_int(call, "timeout_ms", -1) < 0,
			       is_abandoned };
}

static void add_shortfall(json_t *result, const struct timer *timer)
{
	CLEANUP(words_free) struct words warnings = { 0 };
	timer_explain(timer, &warnings);
	json_object_set_new(result, "warnings", json_array());
	for (size_t i = 0; i < warnings.count; i++)
		add_warning(result, "%s", warnings.items[i]);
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
	TRY(timer_start(timer, param_string(call, "kernel")));
	TRY(timer_sample(timer, !call->target->hold, &times));
	autofree char *name = demangle(timer->batch.stages[0]->revision.site.name);
	call->result = json_times(&times, timer->wanted);
	json_object_set_new(call->result, "kernel", json_printable(name));
	add_shortfall(call->result, timer);
	return NULL;
}

struct error *handle_time(struct call *call)
{
	TRY(call_lock_live(call));
	TRY(call_open_request(call));
	struct timer timer = call_timer(call, TIMED_LAUNCHES);
	struct error *err = measure(call, &timer);
	return error_first(timer_stop(&timer), err);
}

struct error *handle_compare(struct call *call)
{
	TRY(call_lock_live(call));
	TRY(call_open_request(call));
	CLEANUP(contest_free)
	struct contest contest = { call_timer(call, COMPARED_LAUNCHES),
				   (uint32_t)param_int(call, "patch", 0),
				   (uint32_t)param_int(call, "rounds", ROUNDS) };
	TRY(contest_run(&contest, param_string(call, "kernel")));
	double chance = chance_of_noise(&contest.differences), sum = 0;
	for (size_t i = 0; i < contest.differences.count; i++)
		sum += contest.differences.values[i];
	uint64_t each = contest.timer.wanted / 2;
	call->result = json_pack("{si so so sf sf ss}", "patch", contest.patch, "with",
				 json_times(&contest.with, each), "without",
				 json_times(&contest.without, each), "difference_us",
				 sum / contest.rounds, "chance", chance, "verdict",
				 chance >= MOST_CHANCE ? "noise"
				 : sum < 0	       ? "faster"
						       : "slower");
	add_shortfall(call->result, &contest.timer);
	return NULL;
}
