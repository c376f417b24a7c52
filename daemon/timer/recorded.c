#include "timer/recorded.h"

enum { LONGEST_NAP_MS = 50, LEAST_TURN_MS = 250 };
/* CUPTI makes a launch of this many blocks about a third of a microsecond longer. */
enum { MANY_BLOCKS = 8192 };

struct error *recorded_start(struct timer *timer, const char *kernel)
{
	struct program_lock *lock = timer->recorder.lock;
	struct location at;
	TRY(lock_begin(lock));
	TRY(location_find(&lock->program->catalog, kernel, &at));
	if (at.offset || !at.function->elf.is_kernel)
		return not_a_kernel_error();
	timer_bind(timer, catalog_origin(&lock->program->catalog, at.function));
	return NULL;
}

/*
 * Waits until the recording is over or should be ended. A patient timer's deadline moves with each
 * launch.
 */
static struct error *follow(struct timer *timer, double *deadline)
{
	struct recorder *recorder = &timer->recorder;
	struct recording_report report = { 0 };
	for (double start = now_ms(); !report.is_over && now_ms() < *deadline;) {
		uint64_t seen = report.seen;
		TRY(recorder_nap(recorder, MIN(1 + (now_ms() - start) / 4, LONGEST_NAP_MS)));
		TRY(timer_check(timer));
		TRY(recording_ask(recorder->live, recorder, &report));
		if (timer->patient && report.seen > seen)
			*deadline = now_ms() + timer->options.timeout_ms;
		if (recording_is_awaited(recorder->live) && now_ms() > start + LEAST_TURN_MS)
			break;
	}
	return NULL;
}

static struct error *add_times(struct timer *timer, const struct recording *recording,
			       struct sample *times)
{
	if (recording->report.untimed)
		return error_new(ERR_NO_FAST_ROUTE,
				 "the kernel may be in a graph that cannot be rebuilt, so only "
				 "--source probes can time it");
	for (size_t i = 0; i < recording->kernel_count; i++) {
		if (timer->recorder.source != SOURCE_CUPTI ||
		    recording->kernels[i].address != timer->site.address ||
		    !recording->kernels[i].facts.has_namesake)
			continue;
		return recorder_leave_cupti(&timer->recorder,
					    "it cannot tell this kernel from another of that name")
			       ? NULL
			       : error_new(ERR_AMBIGUOUS,
					   "CUPTI cannot tell this kernel from "
					   "another of that name; leave --source out");
	}
	for (size_t i = 0; i < recording->launch_count && times->count < timer->launches; i++) {
		const uint32_t *grid = recording->launches[i].grid;
		timer->most_blocks = MAX(timer->most_blocks, (uint64_t)grid[0] * grid[1] * grid[2]);
		*APPEND(times->values, times->count) = launch_us(&recording->launches[i]);
	}
	return NULL;
}

static struct error *count_launches(struct timer *timer, struct function **kernel, uint64_t *ret)
{
	struct program *program = timer->recorder.lock->program;
	TRY(lock_begin(timer->recorder.lock));
	TRY(timer_check(timer));
	*kernel = catalog_at(&program->catalog, timer->site.address);
	*ret = (*kernel)->launches;
	return NULL;
}

/* Kernels can launch kernels only with -rdc, and no hook sees those launches. */
static struct error *none_timed(struct timer *timer, uint64_t before)
{
	struct function *kernel;
	uint64_t after;
	TRY(count_launches(timer, &kernel, &after));
	if (after > before + 1 || kernel->module->separate)
		return error_new(ERR_NO_FAST_ROUTE, "no launch of the kernel could be timed at the "
						    "agent's hooks; try --source probes");
	return error_new(ERR_TIMEOUT, "no launch of the kernel was timed in %u ms; raise --timeout",
			 timer->options.timeout_ms);
}

static struct error *record(struct timer *timer, struct code_unit unit, struct sample *ret)
{
	double deadline = 0;
	do {
		CLEANUP(recording_free) struct recording recording = { 0 };
		enum time_source source = timer->recorder.source;
		TRY(recorder_start(&timer->recorder,
				   (struct recording_request){
					   &unit, .most_launches = timer->launches - ret->count,
					   .most_ms = UINT32_MAX }));
		deadline = deadline ? deadline : now_ms() + timer->options.timeout_ms;
		/* The times of two sources do not mix. */
		if (source != timer->recorder.source)
			ret->count = 0;
		source = timer->recorder.source;
		TRY(follow(timer, &deadline));
		TRY(recorder_finish(&timer->recorder, &recording));
		TRY(add_times(timer, &recording, ret));
		if (source != timer->recorder.source) {
			ret->count = 0;
			deadline = 0;
		}
	} while (ret->count < timer->launches && (!deadline || now_ms() < deadline));
	return NULL;
}

/*
 * CUPTI runs its own code in every block, and events include the gap before a launch. Both make a
 * time longer, so the source with the shorter median is kept.
 */
static struct error *try_events(struct timer *timer, struct code_unit unit, struct sample *best)
{
	CLEANUP(sample_free) struct sample times = { 0 };
	timer->has_tried_events = true;
	timer->recorder.source = SOURCE_EVENTS;
	TRY(record(timer, unit, &times));
	if (times.count < best->count ||
	    sample_quantile(&times, 0.5) >= sample_quantile(best, 0.5)) {
		timer->recorder.source = SOURCE_CUPTI;
		return NULL;
	}
	best->count = 0;
	sample_add_all(best, &times);
	return NULL;
}

struct error *recorded_sample(struct timer *timer, struct sample *ret)
{
	struct function *kernel;
	uint64_t before;
	TRY(count_launches(timer, &kernel, &before));
	struct code_unit unit = function_unit(kernel);
	TRY(record(timer, unit, ret));
	if (timer->recorder.has_choice && timer->recorder.source == SOURCE_CUPTI &&
	    ret->count == timer->launches && timer->most_blocks >= MANY_BLOCKS &&
	    !timer->has_tried_events)
		TRY(try_events(timer, unit, ret));
	timer->wanted += timer->launches;
	timer->timed += ret->count;
	return ret->count ? timer_check(timer) : none_timed(timer, before);
}
