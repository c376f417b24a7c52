#include "timer/stamped.h"

#include "prober/stamps.h"

/*
 * Each look suspends the GPU and so spoils a launch's time, and taking the debugger for it costs
 * the program memory. Looks come ever more rarely.
 */
enum { FIRST_WAIT_MS = 20, FIRST_RELEASED_WAIT_MS = 250, GROWTH = 3 };
enum { NAP_MS = 100 };
/* Other blocks may start this much before a launch's first. */
enum { SKEW_NS = 1000 };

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
	timer->stamps = timer->batch.berths->room.start + timer->batch.berths->trampoline.stamps;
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

/* The stamps lie in the first probe's room, which another patch may get once that is reverted. */
static struct error *transfer(struct timer *timer, size_t size, bool write, struct stamps *stamps)
{
	TRY(lock_begin(timer->batch.lock));
	TRY(timer_check(timer));
	struct error *err = look_at_memory(
		timer->batch.live,
		&(struct access){ SPACE_GLOBAL, timer->stamps, (uint32_t)size, write }, stamps);
	program_end(timer->batch.lock->program);
	return err;
}

struct launches {
	struct span *items; /* each from its start to its end, which is 0 while unknown */
	size_t count;
};

static void find_starts(const struct stamp *log, size_t count, struct launches *ret)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t start = log[i].start,
			 earlier = ret->count ? ret->items[ret->count - 1].start : 0;
		/* One that is still being written has the time of an earlier turn. */
		if (start % 2 == 0 || start <= earlier)
			continue;
		for (size_t other = i; other-- && log[other].start % 2 == 0;)
			if (log[other].start + SKEW_NS > log[i].start)
				start = MIN(start, log[other].start);
		APPEND(ret->items, ret->count)->start = start;
	}
}

/* An end belongs to the last launch that had started by then. */
static void note_end(struct launches *launches, uint64_t end)
{
	size_t low = 0;
	for (size_t high = launches->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (launches->items[middle].start <= end)
			low = middle + 1;
		else
			high = middle;
	}
	if (low)
		launches->items[low - 1].end = MAX(launches->items[low - 1].end, end);
}

/* What one reading of the log has shown. */
struct reading {
	size_t untimable;
	bool full;
};

/*
 * Adds the log's launches to `times`. The last launch may not have ended, and in a full log it has
 * not saved all ends of the one before.
 */
static struct error *collect(struct timer *timer, struct stamps *stamps, struct sample *times,
			     struct reading *ret)
{
	struct launches launches = { 0 };
	TRY(transfer(timer, sizeof stamps->logged, false, stamps));
	size_t count = MIN(stamps->logged, ARRAY_SIZE(stamps->log));
	TRY(transfer(timer, offsetof(struct stamps, log) + count * sizeof *stamps->log, false,
		     stamps));
	find_starts(stamps->log, count, &launches);
	autofree struct span *items = launches.items;
	for (size_t i = 0; i < count; i++)
		note_end(&launches, stamps->log[i].end);
	for (size_t i = 0; i < STAMP_SMS; i++)
		note_end(&launches, *stamps->cells[i]);
	size_t unsure = 1 + (stamps->logged > count);
	*ret = (struct reading){ .full = count == ARRAY_SIZE(stamps->log) };
	for (size_t i = 0; i + unsure < launches.count && times->count < timer->launches; i++) {
		if (items[i].end > items[i].start)
			*APPEND(times->values, times->count) =
				(double)(items[i].end - items[i].start) / 1000;
		else
			ret->untimable++;
	}
	return NULL;
}

static struct error *clear_log(struct timer *timer, struct stamps *stamps)
{
	stamps->logged = 0;
	return transfer(timer, sizeof stamps->logged, true, stamps);
}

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
			 "the kernel was not launched twice in %u ms, and a launch is "
			 "timed once the next starts; raise --timeout",
			 timer->options.timeout_ms);
}

struct error *stamped_sample(struct timer *timer, bool release, struct sample *ret)
{
	autofree struct stamps *stamps = xcalloc(1, sizeof *stamps);
	struct schedule schedule = { 0, timer->options.timeout_ms,
				     release ? FIRST_RELEASED_WAIT_MS : FIRST_WAIT_MS };
	struct reading reading = { .full = true };
	size_t kept = 0, untimable = 0;
	do {
		/* A full log starts afresh, and the times taken from it stay. */
		if (reading.full) {
			kept = ret->count;
			untimable += reading.untimable;
			TRY(clear_log(timer, stamps));
		}
		double wait = MIN(schedule.wait, schedule.deadline - schedule.spent);
		TRY(let_run(timer, release, wait));
		schedule.spent += wait;
		schedule.wait = wait * GROWTH;
		size_t before = ret->count;
		ret->count = kept;
		TRY(collect(timer, stamps, ret, &reading));
		if (timer->patient && ret->count > before)
			extend(timer, ret->count, &schedule);
	} while (ret->count < timer->launches && schedule.spent < schedule.deadline);
	untimable += reading.untimable;
	timer->wanted += timer->launches;
	timer->timed += ret->count;
	timer->untimable += untimable;
	return ret->count ? NULL : none_timed(timer, untimable);
}
