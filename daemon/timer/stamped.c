#include "timer/stamped.h"

#include "timer/stamp_log.h"

/*
 * Each read of the log suspends the GPU and so spoils a launch's time, and taking the debugger for
 * it costs the program memory. So the wait between reads keeps growing.
 */
enum { FIRST_WAIT_MS = 20, FIRST_RELEASED_WAIT_MS = 250, GROWTH = 3 };
enum { NAP_MS = 100 };

#define NEEDS_PROBES "timing needs probes: "

struct error *stamped_resolve(struct timer *timer, const char *kernel)
{
	CLEANUP(words_free) struct words places = { 0 };
	words_add(&places, "%s", kernel);
	batch_reset(&timer->batch);
	timer->batch.timed = true;
	return error_prefix(batch_resolve(&timer->batch, &places), NEEDS_PROBES);
}

struct error *stamped_build(struct timer *timer)
{
	return error_prefix(batch_build(&timer->batch), NEEDS_PROBES);
}

struct error *stamped_install(struct timer *timer)
{
	TRY(batch_install(&timer->batch, &timer->options, false));
	timer->stamps =
		timer->batch.sites->allocation.start + timer->batch.sites->trampoline.stamps;
	timer_bind(timer, catalog_at(&timer->batch.lock->program->catalog,
				     timer->batch.stages[0]->revision.site.address));
	return NULL;
}

static struct error *try_start(struct timer *timer, const char *kernel)
{
	TRY(stamped_resolve(timer, kernel));
	TRY(stamped_build(timer));
	return stamped_install(timer);
}

struct error *stamped_start(struct timer *timer, const char *kernel)
{
	struct error *err;
	do
		err = try_start(timer, kernel);
	while (lock_should_retry(timer->batch.lock, &err));
	return err;
}

/*
 * Checks the probes before a read. The stamps lie in the first probe's allocation, which another
 * patch may get once that probe is reverted.
 */
static struct error *begin_look(struct timer *timer)
{
	TRY(lock_begin(timer->batch.lock));
	return timer_check(timer);
}

static struct error *transfer(struct timer *timer, size_t size, bool write, struct stamps *stamps)
{
	return look_at_memory(
		timer->batch.live,
		&(struct access){ SPACE_GLOBAL, timer->stamps, (uint32_t)size, write }, stamps);
}

/* What the readings have shown since the log was cleared. */
struct reading {
	struct calms calms;
	size_t untimable;
	bool full;
};

/* Adds the log's launches to `times`. */
static struct error *collect(struct timer *timer, struct stamps *stamps, struct sample *times,
			     struct reading *ret)
{
	TRY(transfer(timer, sizeof stamps->logged, false, stamps));
	size_t count = MIN(stamps->logged, ARRAY_SIZE(stamps->log));
	TRY(transfer(timer, offsetof(struct stamps, log) + count * sizeof *stamps->log, false,
		     stamps));
	ret->untimable = stamp_log_read(stamps, count, &ret->calms, timer->launches, times);
	ret->full = count == ARRAY_SIZE(stamps->log);
	return NULL;
}

static struct error *clear_log(struct timer *timer, struct stamps *stamps)
{
	stamps->logged = 0;
	timer->turn = stamps->turn = timer->turn % STAMP_TURN + 1;
	return transfer(timer, offsetof(struct stamps, rest_of_line), true, stamps);
}

/*
 * Releasing the debugger pauses the GPU. So it is released while the GPU is still suspended for the
 * last read, before any further launch can start.
 */
static struct error *let_run(const struct timer *timer, bool release, double duration_ms)
{
	if (release)
		TRY(live_release(timer->batch.live));
	for (double end = now_ms() + duration_ms, left; (left = end - now_ms()) > 0;) {
		TRY(recorder_nap(&timer->recorder, MIN(left, NAP_MS)));
		TRY(timer_check(timer));
	}
	return NULL;
}

/* Milliseconds for which the program has been left to run. */
struct schedule {
	double spent, deadline, wait;
};

/* A patient timer's deadline moves on whenever it has timed another launch. */
static void extend(const struct timer *timer, size_t timed, struct schedule *schedule)
{
	double remaining = schedule->spent / (double)timed * (double)(timer->launches - timed + 1);
	schedule->wait = MIN(schedule->wait, remaining);
	schedule->deadline = schedule->spent + MAX(timer->options.timeout_ms, schedule->wait);
}

static struct error *none_timed(const struct timer *timer, size_t untimable)
{
	if (untimable)
		return error_new(ERR_TIMEOUT,
				 "none of %zu launches could be timed: each " UNTIMABLE
				 "; time a kernel that runs alone and longer",
				 untimable);
	return error_new(ERR_TIMEOUT,
			 "the kernel was not launched twice in %u ms, or the debugger paused each "
			 "launch; a launch is timed once the next starts, so raise --timeout",
			 timer->options.timeout_ms);
}

static struct error *sample(struct timer *timer, bool release, struct reading *reading,
			    struct sample *ret)
{
	autofree struct stamps *stamps = xcalloc(1, sizeof *stamps);
	struct schedule schedule = { 0, timer->options.timeout_ms,
				     release ? FIRST_RELEASED_WAIT_MS : FIRST_WAIT_MS };
	size_t kept = 0, untimable = 0;
	bool has_agent = live_state(timer->batch.live).has_agent;
	/*
	 * The agent's reads suspend nothing, so the debugger must be released before the log
	 * begins.
	 */
	if (release && has_agent)
		TRY(live_release(timer->batch.live));
	TRY(begin_look(timer));
	do {
		/* A full log starts afresh, and the times taken from it stay. */
		if (reading->full) {
			kept = ret->count;
			untimable += reading->untimable;
			reading->calms.count = 0;
			TRY(clear_log(timer, stamps));
		}
		double wait = MIN(schedule.wait, schedule.deadline - schedule.spent);
		TRY(let_run(timer, release, wait));
		if (release && !has_agent)
			APPEND(reading->calms.items, reading->calms.count)->length_ms = wait;
		TRY(begin_look(timer));
		schedule.spent += wait;
		schedule.wait = wait * GROWTH;
		size_t before = ret->count;
		ret->count = kept;
		TRY(collect(timer, stamps, ret, reading));
		if (timer->patient && ret->count > before)
			extend(timer, ret->count, &schedule);
	} while (ret->count < timer->launches && schedule.spent < schedule.deadline);
	untimable += reading->untimable;
	timer->wanted += timer->launches;
	timer->timed += ret->count;
	timer->untimable += untimable;
	return ret->count ? NULL : none_timed(timer, untimable);
}

struct error *stamped_sample(struct timer *timer, bool release, struct sample *ret)
{
	struct reading reading = { .full = true };
	struct error *err = sample(timer, release, &reading, ret);
	free(reading.calms.items);
	if (timer->batch.lock->is_held)
		program_end(timer->batch.lock->program);
	return err;
}
