/* Patience diff: equal ends pair first, then the longest rising run of keys that each side has
 * once. */
#include "editor/align.h"

/* Each level of gaps within gaps costs a pass over their lines. */
enum { DEEPEST = 32 };

struct window {
	size_t old_start, old_end, start, end;
};

struct sighting {
	const char *key;
	size_t line;
	bool fresh;
};

struct alignment {
	char *const *old, *const *fresh;
	size_t *partners;
};

void keys_free(struct keys *keys)
{
	for (size_t i = 0; i < keys->count; i++)
		free(keys->items[i]);
	free(keys->items);
}

static void trim_ends(const struct alignment *job, struct window *window)
{
	while (window->start < window->end && window->old_start < window->old_end) {
		const char *old_head = job->old[window->old_start],
			   *head = job->fresh[window->start];
		const char *old_tail = job->old[window->old_end - 1],
			   *tail = job->fresh[window->end - 1];
		if (!old_head || !head || !old_tail || !tail) {
			window->old_start += !old_head;
			window->start += !head;
			window->old_end -= old_head && !old_tail;
			window->end -= head && !tail;
		} else if (strcmp(old_head, head) == 0) {
			job->partners[window->start++] = window->old_start++;
		} else if (strcmp(old_tail, tail) == 0) {
			job->partners[--window->end] = --window->old_end;
		} else {
			return;
		}
	}
}

static int compare_sightings(const void *one, const void *other)
{
	const struct sighting *a = one, *b = other;
	int order = strcmp(a->key, b->key);
	return order ? order : a->fresh - b->fresh;
}

/*
 * Returns, for each new line of the window, the old line with the same key if each side has that
 * key exactly once, or else NOWHERE.
 */
static size_t *find_unique(const struct alignment *job, const struct window *window)
{
	autofree struct sighting *all = NULL;
	size_t count = 0, size = (window->end - window->start) * sizeof(size_t);
	size_t *unique = memset(xrealloc(NULL, size), -1, size);
	for (size_t i = window->old_start; i < window->old_end; i++)
		if (job->old[i])
			*APPEND(all, count) = (struct sighting){ job->old[i], i, false };
	for (size_t i = window->start; i < window->end; i++)
		if (job->fresh[i])
			*APPEND(all, count) = (struct sighting){ job->fresh[i], i, true };
	if (count)
		qsort(all, count, sizeof *all, compare_sightings);
	for (size_t i = 0, end; i < count; i = end) {
		for (end = i + 1; end < count && strcmp(all[end].key, all[i].key) == 0;)
			end++;
		if (end == i + 2 && !all[i].fresh && all[i + 1].fresh)
			unique[all[i + 1].line - window->start] = all[i].line;
	}
	return unique;
}

static bool pair_unique(const struct alignment *job, const struct window *window)
{
	size_t count = window->end - window->start, longest = 0;
	autofree size_t *unique = find_unique(job, window);
	autofree size_t *tails = xcalloc(count, sizeof *tails);
	autofree size_t *previous = xcalloc(count, sizeof *previous);
	for (size_t i = 0; i < count; i++) {
		if (unique[i] == NOWHERE)
			continue;
		size_t length = 0;
		for (size_t high = longest; length < high;) {
			size_t middle = length + (high - length) / 2;
			if (unique[tails[middle]] < unique[i])
				length = middle + 1;
			else
				high = middle;
		}
		previous[i] = length ? tails[length - 1] : NOWHERE;
		tails[length] = i;
		longest = MAX(longest, length + 1);
	}
	for (size_t i = longest ? tails[longest - 1] : NOWHERE; i != NOWHERE; i = previous[i])
		job->partners[window->start + i] = unique[i];
	return longest;
}

static void fill_gaps(const struct alignment *job, struct window whole, int depth)
{
	struct window gap = whole;
	for (size_t i = whole.start; i <= whole.end; i++) {
		if (i < whole.end && job->partners[i] == NOWHERE)
			continue;
		size_t partner = i < whole.end ? job->partners[i] : whole.old_end;
		gap.end = i;
		gap.old_end = partner;
		trim_ends(job, &gap);
		if (gap.start < gap.end && gap.old_start < gap.old_end && depth < DEEPEST &&
		    pair_unique(job, &gap))
			fill_gaps(job, gap, depth + 1);
		gap.start = i + 1;
		gap.old_start = partner + 1;
	}
}

void align(const struct keys *old, const struct keys *fresh, size_t *partners)
{
	fill_gaps(&(struct alignment){ old->items, fresh->items, partners },
		  (struct window){ 0, old->count, 0, fresh->count }, 0);
}
