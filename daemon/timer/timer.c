#include "timer/timer.h"

#include "prober/stamps.h"

/* Each look suspends the GPU and so spoils a launch's time. They come ever more rarely. */
enum { FIRST_WAIT_MS = 20, FIRST_RELEASED_WAIT_MS = 250, GROWTH = 3 };
/* Other blocks may start this much before a launch's first. */
enum { SKEW_NS = 1000 };

struct error *timer_prepare(struct timer *timer, const char *kernel)
{
	CLEANUP(words_free) struct words places = { 0 };
	words_add(&places, "%s", kernel);
	timer->batch.timed = true;
	return error_prefix(batch_prepare(&timer->batch, &places), "timing needs probes: ");
}

struct error *timer_start(struct timer *timer)
{
	TRY(batch_install(&timer->batch, &timer->options, false));
	timer->stamps = timer->batch.berths->room.start + timer->batch.berths->trampoline.stamps;
	return NULL;
}

static struct error *transfer(struct timer *timer, size_t size, bool write, struct stamps *stamps)
{
	struct program *program = timer->batch.program;
	struct error *err = program_begin(program);
	if (!err)
		err = look_at_memory(
			timer->batch.live,
			&(struct access){ SPACE_GLOBAL, timer->stamps, (uint32_t)size, write },
			stamps);
	program_end(program);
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

/* The last launch may not have ended, and in a full log it has not saved all ends of the one
 * before. */
static struct error *collect(struct timer *timer, struct stamps *stamps, struct sample *ret)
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
	ret->count = 0;
	for (size_t i = 0; i + unsure < launches.count && ret->count < timer->launches; i++)
		if (items[i].end > items[i].start)
			*APPEND(ret->values, ret->count) =
				(double)(items[i].end - items[i].start) / 1000;
	return NULL;
}

struct error *timer_sample(struct timer *timer, bool release, struct sample *ret)
{
	autofree struct stamps *stamps = xcalloc(1, sizeof *stamps);
	double left = timer->options.timeout_ms,
	       wait = release ? FIRST_RELEASED_WAIT_MS : FIRST_WAIT_MS;
	TRY(transfer(timer, sizeof stamps->logged, true, stamps));
	do {
		if (release)
			TRY(live_release(timer->batch.live));
		sleep_ms(MIN(wait, left));
		left -= wait;
		wait *= GROWTH;
		TRY(collect(timer, stamps, ret));
	} while (ret->count < timer->launches && stamps->logged < ARRAY_SIZE(stamps->log) &&
		 left > 0);
	return ret->count ? NULL
			  : error_new(ERR_TIMEOUT,
				      "the kernel was not launched twice in %u ms, and a launch is "
				      "timed once the next starts; raise --timeout",
				      timer->options.timeout_ms);
}

struct error *timer_stop(struct timer *timer)
{
	struct batch *batch = &timer->batch;
	autofree uint32_t *ids = NULL;
	size_t count = 0;
	for (size_t i = 0; timer->stamps && i < batch->berth_count; i++)
		*APPEND(ids, count) = batch->berths[i].patch;
	struct error *err =
		count ? revert_in_command(batch->program, &(struct id_list){ ids, count },
					  &timer->options)
		      : NULL;
	if (err)
		err->code = ERR_STATE_UNKNOWN;
	err = error_prefix(err, "the timer's probes, from patch %u on, may still be in place: ",
			   count ? *ids : 0);
	batch_free(batch);
	return err;
}
