#include "timer/stamp_log.h"

/* Other blocks may start this much before a launch's first, and a warp may end before them all. */
enum { SKEW_NS = 1000, EARLY_END_NS = 256 };

/* So few launches in doubt are to be expected, as any launch may be held up and look long. */
enum { FEW_DOUBTS = 2, TIMES_PER_DOUBT = 20 };

/* A graph's node has the same grid id in each of its launches. */
struct launch {
	uint64_t start, end; /* the end is 0 while none is known */
	unsigned grid;
	unsigned blocks; /* that have logged their start; each has a cell */
	unsigned ends;	 /* that have been found in those cells */
	bool has_next_in_lane;
	bool is_mixed_up; /* with another that ran in its lane at the same time */
	bool is_in_doubt;
	bool is_passed_over; /* for a reason that calls for no warning */
};

struct history {
	uint64_t origin;
	unsigned first_grid;
	struct launch *launches;
	size_t count;
	uint64_t last_start;
	uint64_t longest_overlapping;
};

static unsigned grid_of(uint64_t stamp)
{
	return (unsigned)(stamp >> STAMP_GRID_AT);
}

/* A stamp's nanoseconds wrap around, so they count from long before the first launch. */
static uint64_t time_of(const struct history *history, uint64_t stamp)
{
	return (stamp - history->origin) & ((UINT64_C(1) << STAMP_GRID_AT) - 1) &
	       ~(uint64_t)STAMP_FLAGS;
}

/* A pair that is still being written is that of an earlier turn. */
static bool is_written(const struct stamps *stamps, size_t index)
{
	return (stamps->log[index].start & STAMP_TURN) == stamps->turn;
}

static void add_launch(struct history *history, uint64_t stamp)
{
	if (!history->count) {
		history->first_grid = grid_of(stamp);
		history->origin =
			(stamp & ~(uint64_t)STAMP_FLAGS) - (UINT64_C(1) << (STAMP_GRID_AT - 1));
	}
	*APPEND(history->launches, history->count) =
		(struct launch){ .start = time_of(history, stamp), .grid = grid_of(stamp) };
}

static int by_start(const void *left, const void *right)
{
	const struct launch *one = left, *other = right;
	return (one->start > other->start) - (one->start < other->start);
}

static int by_grid(const void *left, const void *right)
{
	const struct launch *one = left, *other = right;
	return one->grid == other->grid ? by_start(left, right) : (int)one->grid - (int)other->grid;
}

/* Needs them by grid. How many come before a launch that has the stamp's id and starts later. */
static size_t rank_of(const struct history *history, uint64_t stamp, uint64_t leeway)
{
	struct launch bound = { .start = time_of(history, stamp) + leeway, .grid = grid_of(stamp) };
	size_t low = 0;
	for (size_t high = history->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (by_grid(&history->launches[middle], &bound) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* NULL unless there is a launch at that index, and it has the stamp's id. */
static struct launch *launch_at(const struct history *history, size_t index, uint64_t stamp)
{
	return index < history->count && history->launches[index].grid == grid_of(stamp)
		       ? &history->launches[index]
		       : NULL;
}

/* The last launch with the stamp's id that had started by its time and the leeway, or NULL. */
static struct launch *latest_launch(const struct history *history, uint64_t stamp, uint64_t leeway)
{
	size_t rank = rank_of(history, stamp, leeway);
	return rank ? launch_at(history, rank - 1, stamp) : NULL;
}

/* For a stamp that comes before every launch with its id: that launch, if there is just one. */
static struct launch *only_launch(const struct history *history, uint64_t stamp)
{
	size_t rank = rank_of(history, stamp, 0);
	return launch_at(history, rank + 1, stamp) ? NULL : launch_at(history, rank, stamp);
}

static void note_start(struct history *history, uint64_t stamp, bool has_begun)
{
	struct launch *launch = latest_launch(history, stamp, SKEW_NS);
	/* Where only one launch has an id, every block with that id is its own, however early. */
	if (!launch && has_begun)
		launch = only_launch(history, stamp);
	if (!launch)
		return;
	launch->start = MIN(launch->start, time_of(history, stamp));
	launch->blocks++;
}

static void note_starts(struct history *history, const struct stamps *stamps, size_t count)
{
	/* The log may begin with the rest of a launch whose node comes again. */
	bool has_begun = false;
	for (size_t i = 0; i < count; i++) {
		if (!is_written(stamps, i))
			continue;
		has_begun |= grid_of(stamps->log[i].start) == history->first_grid;
		note_start(history, stamps->log[i].start, has_begun);
	}
	for (size_t i = 0; i < history->count; i++)
		history->last_start = MAX(history->last_start, history->launches[i].start);
}

static void note_end(struct history *history, uint64_t stamp)
{
	struct launch *launch = stamp ? latest_launch(history, stamp, EARLY_END_NS) : NULL;
	if (!launch)
		return;
	launch->end = MAX(launch->end, time_of(history, stamp));
	launch->ends++;
}

static void note_ends(struct history *history, const struct stamps *stamps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (is_written(stamps, i))
			note_end(history, stamps->log[i].end);
	for (size_t block = 0; block < STAMP_BLOCKS; block++)
		for (size_t lane = 0; lane < STAMP_LANES; lane++)
			note_end(history, stamps->cells[block][lane]);
}

/* Needs them by start. */
static void find_overlaps(struct history *history)
{
	struct launch *latest[STAMP_LANES] = { 0 };
	for (size_t i = 0; i < history->count; i++) {
		struct launch *launch = &history->launches[i];
		struct launch *before = latest[launch->grid % STAMP_LANES];
		latest[launch->grid % STAMP_LANES] = launch;
		/* A later end may be that of a node's launch which the log has no room for. */
		if (i + 1 < history->count && launch->end > launch[1].start &&
		    launch->end <= history->last_start)
			history->longest_overlapping =
				MAX(history->longest_overlapping, launch->end - launch->start);
		if (!before)
			continue;
		before->has_next_in_lane = true;
		if (!before->end || before->end > launch->start)
			before->is_mixed_up = launch->is_mixed_up = true;
		/*
		 * Had the earlier launch been as long as this one, this one would have overwritten
		 * its last ends. The launches of one node cannot overlap.
		 */
		before->is_in_doubt = before->grid != launch->grid &&
				      before->start + launch->end > 2 * launch->start;
		before->is_passed_over = before->is_in_doubt && !before->is_mixed_up &&
					 launch->end > history->last_start;
	}
}

/* Needs them by start. A calm counts from its first launch, since the clocks cannot be compared. */
static void find_pauses(struct history *history, struct calms *calms)
{
	struct launch *launch = history->launches, *end = launch + history->count;
	uint64_t last = history->last_start;
	for (size_t i = 0; i < history->count; i++)
		last = MAX(last, launch[i].end);
	calms->items[calms->count - 1].last_stamp = history->origin + last;
	for (const struct calm *calm = calms->items; calm < calms->items + calms->count; calm++) {
		last = time_of(history, calm->last_stamp);
		for (const struct launch *first = launch; launch < end && launch->start <= last;
		     launch++)
			launch->is_passed_over |=
				launch->end >
				MIN(last, first->start + (uint64_t)(calm->length_ms * 1e6));
	}
}

/* No stamp tells that a launch's last warp has ended: the start of a later launch must do. */
static bool has_ended(const struct history *history, const struct launch *launch)
{
	return launch->has_next_in_lane ||
	       (launch->start + history->longest_overlapping < history->last_start &&
		launch->end <= history->last_start);
}

size_t stamp_log_read(const struct stamps *stamps, size_t count, struct calms *calms, size_t most,
		      struct sample *times)
{
	struct history history = { 0 };
	for (size_t i = 0; i < count; i++)
		if (is_written(stamps, i) && stamps->log[i].start & STAMP_FIRST)
			add_launch(&history, stamps->log[i].start);
	autofree struct launch *launches = history.launches;
	if (!launches) {
		calms->count = 0;
		return 0;
	}
	qsort(launches, history.count, sizeof *launches, by_grid);
	note_starts(&history, stamps, count);
	note_ends(&history, stamps, count);
	qsort(launches, history.count, sizeof *launches, by_start);
	find_overlaps(&history);
	if (calms->count)
		find_pauses(&history, calms);
	size_t untimable = 0, doubts = 0, timed_before = times->count;
	for (size_t i = 0; i < history.count && times->count < most; i++) {
		const struct launch *launch = &launches[i];
		if (!has_ended(&history, launch) || launch->is_passed_over)
			continue;
		/* A launch that the log has no room for may have overwritten some ends. */
		bool is_whole = launch->ends >= launch->blocks;
		if (launch->is_mixed_up || (is_whole && launch->end <= launch->start))
			untimable++;
		else if (launch->is_in_doubt)
			doubts++;
		else if (is_whole)
			*APPEND(times->values, times->count) =
				(double)(launch->end - launch->start) / 1000;
	}
	bool are_few = doubts <= FEW_DOUBTS + (times->count - timed_before) / TIMES_PER_DOUBT;
	return untimable + (are_few ? 0 : doubts);
}
