#include "timer/stamp_log.h"

/* Other blocks may start this much before a launch's first, and a warp may end before them all. */
enum { SKEW_NS = 1000, EARLY_END_NS = 256 };

/* A graph's node has the same grid id in each of its launches. */
struct launch {
	uint64_t start, end; /* the end is 0 while none is known */
	unsigned grid;
	const struct launch *next_in_lane;
	bool is_mixed_up; /* with another that ran in its lane at the same time */
};

struct history {
	uint64_t origin;
	unsigned first_grid;
	struct launch *launches;
	size_t count;
	uint64_t last_start;
	uint64_t longest_overlapping;
	bool is_cut; /* later blocks have started than those that were read */
	bool has_late_end[STAMP_LANES];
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

static void add_launch(struct history *history, const struct stamps *stamps, size_t index)
{
	uint64_t first = stamps->log[index].start;
	if (!history->count) {
		history->first_grid = grid_of(first);
		history->origin =
			(first & ~(uint64_t)STAMP_FLAGS) - (UINT64_C(1) << (STAMP_GRID_AT - 1));
	}
	uint64_t start = time_of(history, first);
	while (index-- && !(stamps->log[index].start & STAMP_FIRST)) {
		uint64_t other = stamps->log[index].start;
		if (is_written(stamps, index) && grid_of(other) == grid_of(first) &&
		    time_of(history, other) + SKEW_NS > time_of(history, first))
			start = MIN(start, time_of(history, other));
	}
	*APPEND(history->launches, history->count) =
		(struct launch){ .start = start, .grid = grid_of(first) };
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

static bool has_grid(const struct history *history, size_t index, uint64_t stamp)
{
	return index < history->count && history->launches[index].grid == grid_of(stamp);
}

/* Where only one launch has an id, every block with that id is its own, however early. */
static void note_starts(struct history *history, const struct stamps *stamps, size_t count)
{
	bool has_begun = false;
	for (size_t i = 0; i < count; i++) {
		uint64_t stamp = stamps->log[i].start;
		if (!is_written(stamps, i))
			continue;
		/* The log may begin with the rest of a launch whose node comes again. */
		has_begun |= grid_of(stamp) == history->first_grid;
		size_t rank = rank_of(history, stamp, 0);
		if (has_begun && has_grid(history, rank, stamp) &&
		    !has_grid(history, rank - 1, stamp) && !has_grid(history, rank + 1, stamp))
			history->launches[rank].start = time_of(history, stamp);
	}
}

/* An end belongs to the last launch with its id that had started by then. */
static void note_end(struct history *history, uint64_t stamp)
{
	size_t index = rank_of(history, stamp, EARLY_END_NS) - 1;
	if (stamp && has_grid(history, index, stamp))
		history->launches[index].end =
			MAX(history->launches[index].end, time_of(history, stamp));
}

static void note_ends(struct history *history, const struct stamps *stamps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (is_written(stamps, i))
			note_end(history, stamps->log[i].end);
	for (size_t sm = 0; sm < STAMP_SMS; sm++) {
		for (size_t lane = 0; lane < STAMP_LANES; lane++) {
			uint64_t stamp = stamps->cells[sm][lane];
			note_end(history, stamp);
			history->has_late_end[lane] |=
				stamp && time_of(history, stamp) > history->last_start;
		}
	}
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
		before->next_in_lane = launch;
		if (!before->end || before->end > launch->start)
			before->is_mixed_up = launch->is_mixed_up = true;
	}
}

/* No stamp tells that a launch's last warp has ended: the start of a later launch must do. */
static bool is_past(const struct history *history, const struct launch *launch)
{
	return launch->start + history->longest_overlapping < history->last_start;
}

static bool has_ended(const struct history *history, const struct launch *launch)
{
	return is_past(history, launch) && launch->end <= history->last_start &&
	       (launch->end || launch->is_mixed_up);
}

/* A launch's cells keep its ends until the next in its lane, which has to log them. */
static bool has_all_ends(const struct history *history, const struct launch *launch)
{
	const struct launch *next = launch->next_in_lane;
	return !history->has_late_end[launch->grid % STAMP_LANES] ||
	       (next && (!history->is_cut || is_past(history, next)));
}

size_t stamp_log_read(const struct stamps *stamps, size_t count, size_t most, struct sample *times)
{
	struct history history = { .is_cut = stamps->logged > count };
	for (size_t i = 0; i < count; i++)
		if (is_written(stamps, i) && stamps->log[i].start & STAMP_FIRST)
			add_launch(&history, stamps, i);
	autofree struct launch *launches = history.launches;
	if (!launches)
		return 0;
	qsort(launches, history.count, sizeof *launches, by_grid);
	note_starts(&history, stamps, count);
	for (size_t i = 0; i < history.count; i++)
		history.last_start = MAX(history.last_start, launches[i].start);
	note_ends(&history, stamps, count);
	qsort(launches, history.count, sizeof *launches, by_start);
	find_overlaps(&history);
	size_t untimable = 0;
	for (size_t i = 0; i < history.count && times->count < most; i++) {
		const struct launch *launch = &launches[i];
		if (!has_ended(&history, launch) || !has_all_ends(&history, launch))
			continue;
		if (launch->end > launch->start && !launch->is_mixed_up)
			*APPEND(times->values, times->count) =
				(double)(launch->end - launch->start) / 1000;
		else
			untimable++;
	}
	return untimable;
}
