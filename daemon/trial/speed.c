#include "trial/speed.h"

#include <math.h>

#include "timer/statistics.h"

/*
 * A round launches each kernel this many times. Its overhead is for restoring memory and emptying
 * the cache.
 */
enum { LAUNCHES_IN_A_ROUND = 4, ROUND_OVERHEAD_US = 500 };

/* Uses medians, since the program's time slices on the GPU interrupt some launches. */
static struct speed speed_of(const struct sandbox_reply *reply, uint32_t rounds,
			     enum cache_state state)
{
	const double normal_quantile = 1.96, resolution_us = 0.1;
	CLEANUP(sample_free) struct sample old = { 0 }, new = { 0 }, ratios = { 0 };
	double events_us = INFINITY;
	for (uint32_t i = 0; i < rounds; i++)
		events_us = MIN(events_us, reply->events_us[i]);
	for (uint32_t i = 0; i < rounds; i++) {
		double before = MAX(reply->times_us[i][SLOT_OLD][state] - events_us, resolution_us),
		       after = MAX(reply->times_us[i][SLOT_NEW][state] - events_us, resolution_us);
		*APPEND(old.values, old.count) = before;
		*APPEND(new.values, new.count) = after;
		*APPEND(ratios.values, ratios.count) = after / before;
	}
	struct speed speed = { rounds, sample_quantile(&old, 0.5), sample_quantile(&new, 0.5),
			       sample_quantile(&ratios, 0.5) };
	size_t outside = (size_t)MAX((rounds - 1 - normal_quantile * sqrt(rounds)) / 2, 0);
	speed.low = ratios.values[outside];
	speed.high = ratios.values[rounds - 1 - outside];
	return speed;
}

struct error *speed_measure(struct replay *replay, const struct race *race,
			    struct sandbox_reply *reply, struct speed ret[CACHE_STATES])
{
	double round_us = LAUNCHES_IN_A_ROUND * (replay->old_us + race->new_us) + ROUND_OVERHEAD_US;
	struct sandbox_request request = {
		SANDBOX_TIME, .limit_ms = race->limit_ms,
		.rounds = (uint32_t)MIN(MAX(1000 * race->budget_ms / round_us, race->least_rounds),
					MOST_ROUNDS)
	};
	if (!request.rounds) {
		double ratio = race->new_us / MAX(replay->old_us, 1);
		ret[CACHE_WARM] =
			(struct speed){ 1, replay->old_us, race->new_us, ratio, ratio, ratio };
		return NULL;
	}
	for (size_t i = 0; i < race->written_count; i++) {
		request.span_count += request.span_count < MOST_SANDBOX_SPANS;
		struct span *last = &request.spans[request.span_count - 1];
		*last = (struct span){ last->end ? last->start : race->written[i].start,
				       race->written[i].end };
	}
	TRY(sandbox_call(&replay->sandbox, &request, reply));
	for (enum cache_state state = 0; !reply->end && state < CACHE_STATES; state++)
		ret[state] = speed_of(reply, request.rounds, state);
	return NULL;
}
