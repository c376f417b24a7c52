#include "editor/latency.h"

#include "editor/flow.h"
#include "editor/usage.h"

struct producer {
	size_t line;
	struct register_run result;
	unsigned barrier;
};

struct finder {
	const struct listing *listing;
	struct usage *usages; /* by line */
	/*
	 * For each line: the last group of producers whose paths have visited it. Groups count from
	 * 1.
	 */
	size_t *visits, group;
	struct early_read *reads;
	size_t count;
};

static void note_reader(struct finder *finder, const struct producer *producer, size_t reader)
{
	const struct usage *usage = &finder->usages[reader];
	unsigned operands = 0;
	for (size_t i = 0; i < usage->read_count; i++)
		operands |= (unsigned)runs_overlap(usage->read[i], producer->result) << i;
	if (operands)
		*APPEND(finder->reads, finder->count) =
			(struct early_read){ reader, producer->line, operands,
					     usage_reads(usage, producer->result),
					     producer->barrier };
}

/* Follows every path from the producer up to a wait for its barrier. */
static void find_unwaited(struct finder *finder, const struct producer *producer)
{
	const struct listing *listing = finder->listing;
	autofree size_t *pending = NULL;
	size_t count = 0;
	*APPEND(pending, count) = producer->line + 1;
	while (count) {
		size_t at = pending[--count];
		if (at >= listing->count || finder->visits[at] == finder->group ||
		    word_get(listing->lines[at].word, WAIT_AT + (int)producer->barrier, 1))
			continue;
		const struct line *line = &listing->lines[at],
				  *destination = flow_destination(listing, line);
		finder->visits[at] = finder->group;
		note_reader(finder, producer, at);
		if (shape_is(line->instruction.shape, "DEPBAR"))
			continue;
		if (destination)
			*APPEND(pending, count) = (size_t)(destination - listing->lines);
		if (flow_falls_through(line))
			*APPEND(pending, count) = at + 1;
	}
}

static void find_hasty(struct finder *finder, const struct producer *producer)
{
	const struct line *lines = finder->listing->lines;
	uint64_t cycles = word_get(lines[producer->line].word, STALL_AT, 4);
	for (size_t at = producer->line + 1;
	     at < finder->listing->count && cycles < SHORTEST_LATENCY; at++) {
		note_reader(finder, producer, at);
		cycles += MAX(word_get(lines[at].word, STALL_AT, 4), 1);
	}
}

/*
 * Producers with the same result registers and barrier form a group. They have the same readers
 * from any line on, so they share their marks in `visits`.
 */
static int group_of(const struct producer *producer)
{
	return producer->result.first << 16 | producer->result.count << 8 | (int)producer->barrier;
}

static int compare_producers(const void *one, const void *other)
{
	const struct producer *a = one, *b = other;
	int order = group_of(a) - group_of(b);
	return order ? order : (a->line > b->line) - (a->line < b->line);
}

size_t early_reads_find(const struct listing *listing, struct early_read **ret)
{
	autofree struct usage *usages = xcalloc(listing->count, sizeof *usages);
	autofree size_t *visits = xcalloc(listing->count, sizeof *visits);
	autofree struct producer *producers = xcalloc(listing->count, sizeof *producers);
	struct finder finder = { listing, usages, visits };
	size_t count = 0;
	for (size_t i = 0; i < listing->count; i++) {
		unsigned barrier = (unsigned)word_get(listing->lines[i].word, WRITE_BARRIER_AT, 3);
		usages[i] = usage_of(&listing->lines[i].instruction);
		if (usages[i].written.count)
			producers[count++] =
				(struct producer){ i, usages[i].written,
						   barrier < BARRIER_COUNT ? barrier : NO_BARRIER };
	}
	qsort(producers, count, sizeof *producers, compare_producers);
	for (size_t i = 0; i < count; i++) {
		finder.group += !i || group_of(&producers[i - 1]) != group_of(&producers[i]);
		if (producers[i].barrier == NO_BARRIER)
			find_hasty(&finder, &producers[i]);
		else
			find_unwaited(&finder, &producers[i]);
	}
	*ret = finder.reads;
	return finder.count;
}
