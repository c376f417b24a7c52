#include "timer/stamp_log.h"

/* Other blocks may start this much before a launch's block 0. */
enum { SKEW_NS = 1000 };

/* A graph's node has the same grid id in each of its launches. */
struct launch {
	uint64_t start, end; /* the end is 0 while none is known */
	unsigned grid;
	unsigned blocks; /* blocks that have logged their start; each has a cell */
	unsigned ends;	 /* end stamps found in those cells with a balance of 0 */
	bool has_last_block;
	bool is_mixed_up; /* one of its ends was logged with a nonzero balance */
	bool is_paused;	  /* the debugger may have paused it */
};

struct history {
	uint64_t origin;
	unsigned first_grid;
	struct launch *launches;
	size_t count;
	uint64_t last_start;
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

/* Whether a log entry is complete. An entry that is still being written shows an earlier turn. */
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

/*
 * Counts the launches that sort no later than the stamp's grid id and its time plus `leeway`. The
 * launches must be sorted by_grid.
 */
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

/*
 * For a stamp that precedes every launch with its grid id: returns that launch if there is just
 * one.
 */
static struct launch *only_launch(const struct history *history, uint64_t stamp)
{
	size_t rank = rank_of(history, stamp, 0);
	return launch_at(history, rank + 1, stamp) ? NULL : launch_at(history, rank, stamp);
}

/*
 * Returns the launch of an end stamp, or NULL if the cell is empty or the launch is not in the log.
 */
static struct launch *launch_of_end(const struct history *history, uint64_t stamp)
{
	return stamp > STAMP_FLAGS ? latest_launch(history, stamp, 0) : NULL;
}

static void note_start(struct history *history, const struct stamp_pair *pair, bool has_begun)
{
	uint64_t stamp = pair->start;
	struct launch *launch = latest_launch(history, stamp, SKEW_NS);
	/* Where only one launch has an id, every block with that id is its own, however early. */
	if (!launch && has_begun)
		launch = only_launch(history, stamp);
	/*
	 * A block that finds a graph node's launch ended belongs to the node's next launch, however
	 * early.
	 */
	else if (launch && !(pair->end & STAMP_UNBALANCED) &&
		 launch == launch_of_end(history, pair->end))
		launch = launch_at(history, (size_t)(launch - history->launches) + 1, stamp);
	if (!launch)
		return;
	launch->start = MIN(launch->start, time_of(history, stamp));
	launch->blocks++;
	launch->has_last_block |= !!(pair->end & STAMP_LAST);
}

static void note_starts(struct history *history, const struct stamps *stamps, size_t count)
{
	/* The log may begin with the rest of a launch whose node comes again. */
	bool has_begun = false;
	for (size_t i = 0; i < count; i++) {
		if (!is_written(stamps, i))
			continue;
		has_begun |= grid_of(stamps->log[i].start) == history->first_grid;
		note_start(history, &stamps->log[i], has_begun);
	}
	for (size_t i = 0; i < history->count; i++)
		history->last_start = MAX(history->last_start, history->launches[i].start);
}

static void note_end(struct history *history, uint64_t stamp)
{
	struct launch *launch = launch_of_end(history, stamp);
	if (!launch)
		return;
	launch->end = MAX(launch->end, time_of(history, stamp));
	launch->ends++;
}

static void note_logged_end(struct history *history, const struct stamp_pair *pair)
{
	struct launch *launch = launch_of_end(history, pair->end);
	if (!(pair->end & STAMP_UNBALANCED))
		note_end(history, pair->end);
	else if (launch)
		launch->is_mixed_up = true;
}

static void note_ends(struct history *history, const struct stamps *stamps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (is_written(stamps, i))
			note_logged_end(history, &stamps->log[i]);
	for (size_t block = 0; block < STAMP_BLOCKS; block++)
		for (size_t lane = 0; lane < STAMP_LANES; lane++)
			if (!stamps->cells[block][lane].balance)
				note_end(history, stamps->cells[block][lane].end);
}

/*
 * Marks the launches that the debugger may have paused. They must be sorted by_start. A calm period
 * is measured from its first launch, since the GPU's and the host's clocks cannot be compared.
 */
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
			launch->is_paused |=
				launch->end >
				MIN(last, first->start + (uint64_t)(calm->length_ms * 1e6));
	}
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
	if (calms->count)
		find_pauses(&history, calms);
	size_t untimable = 0;
	for (size_t i = 0; i < history.count && times->count < most; i++) {
		const struct launch *launch = &launches[i];
		/* An end after the last start may be that of a node's next launch. */
		if (launch->is_paused || launch->end > history.last_start)
			continue;
		if (!launch->has_last_block || launch->ends < launch->blocks)
			untimable += launch->is_mixed_up;
		else if (launch->end <= launch->start)
			untimable++;
		else
			*APPEND(times->values, times->count) =
				(double)(launch->end - launch->start) / 1000;
	}
	return untimable;
}
