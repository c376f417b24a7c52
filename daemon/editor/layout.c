#include "editor/layout.h"

#include <inttypes.h>

#include "editor/aim.h"

/* The lines of one slot. */
struct group {
	const struct linear_listing *linear;
	size_t first, count;
};

static struct group group_of(const struct linear_listing *linear, size_t slot)
{
	size_t first = slot_map_first(&linear->slot_map, slot);
	return (struct group){ linear, first, slot_map_first(&linear->slot_map, slot + 1) - first };
}

/* Encodes the lines as they would lie at that offset from the function's start. */
static struct error *encode(struct group group, uint64_t offset, word_t *ret)
{
	const struct linear_listing *linear = group.linear;
	for (size_t i = 0; i < group.count; i++) {
		const struct line *line = &linear->listing.lines[group.first + i];
		ret[i] = line->word;
		if (!line->target)
			continue;
		uint64_t within = (uint64_t)line->target->integer - group.first * sizeof(word_t);
		int64_t target = (int64_t)(offset + within);
		/*
		 * A loop back to the first line passes through the slot, so that it sees later
		 * changes to the slot.
		 */
		bool inner = within >= sizeof(word_t) && within < group.count * sizeof(word_t);
		if (!inner && !slot_map_offset(&linear->slot_map, line->target->integer, &target))
			return error_new(ERR_UNSAFE,
					 "the branch at +0x%" PRIx64
					 " leads into the middle of the lines that are inserted at "
					 "+0x%" PRIx64
					 ". Between two old instructions only one line can be a "
					 "target from elsewhere; move a label",
					 linear_listing_offset(linear, group.first),
					 (uint64_t)target);
		TRY(aim_line(linear->arch, &linear->listing, group.first + i,
			     (int64_t)((uint64_t)target - offset - i * sizeof(word_t)), &ret[i]));
	}
	return NULL;
}

struct error *layout_compare(const struct linear_listing *old, const struct linear_listing *changed,
			     size_t slot, bool *same)
{
	struct group before = group_of(old, slot), after = group_of(changed, slot);
	*same = false;
	if (before.count != after.count)
		return NULL;
	autofree word_t *words = xcalloc(2 * before.count, sizeof *words);
	TRY(encode(before, slot * sizeof *words, words));
	TRY(encode(after, slot * sizeof *words, words + before.count));
	*same = !memcmp(words, words + before.count, before.count * sizeof *words);
	return NULL;
}

static struct error *check_movable(struct group group)
{
	for (size_t i = 0; i < group.count; i++) {
		const struct line *line = &group.linear->listing.lines[group.first + i];
		const char *reason =
			is_rooted(&line->instruction) ? "depends on its own address"
			: (shape_is(line->instruction.shape, "CALL") || line->diverts) &&
					i + 1 < group.count
				? "returns past the lines that follow it"
				: NULL;
		if (reason)
			return error_new(ERR_UNSAFE,
					 "to insert lines at +0x%" PRIx64
					 ", '%s' would have to move, and it %s; insert them at "
					 "another place",
					 linear_listing_offset(group.linear, group.first),
					 line->text, reason);
	}
	return NULL;
}

struct annex_draft {
	uint64_t offset; /* from the function's start */
	word_t *words;
	struct annex_entry *entries;
	size_t word_count, entry_count;
};

static void annex_draft_free(struct annex_draft *annex)
{
	free(annex->words);
	free(annex->entries);
}

/* Adds the lines to the annex, and gives the branch to them. */
static struct error *add_detour(struct group group, struct annex_draft *annex, word_t *ret)
{
	const struct linear_listing *linear = group.linear;
	size_t first = annex->word_count, slot = linear->slot_map.line_slots[group.first].slot;
	uint64_t offset = annex->offset + first * sizeof(word_t), home = slot * sizeof(word_t);
	*APPEND(annex->entries, annex->entry_count) = (struct annex_entry){
		(uint32_t)slot, (uint32_t)group.count,
		(uint32_t)(slot_map_own(&linear->slot_map, slot) - group.first)
	};
	for (size_t i = 0; i <= group.count; i++)
		APPEND(annex->words, annex->word_count);
	TRY(check_movable(group));
	TRY(encode(group, offset, annex->words + first));
	TRY(aim_new_branch(linear->arch,
			   (int64_t)(home + sizeof(word_t) - offset - group.count * sizeof(word_t)),
			   &annex->words[first + group.count]));
	return aim_new_branch(linear->arch, (int64_t)(offset - home), ret);
}

static void close_annex(const struct annex_draft *annex, struct layout *layout)
{
	struct annex_trailer trailer = { ANNEX_VERSION, (uint32_t)annex->entry_count };
	size_t entries_size = annex->entry_count * sizeof *annex->entries;
	layout->annex_code_size = annex->word_count * sizeof(word_t);
	layout->annex.size = layout->annex_code_size + entries_size + sizeof trailer;
	layout->annex.data = xcalloc(layout->annex.size, 1);
	void *end = mempcpy(layout->annex.data, annex->words, layout->annex_code_size);
	memcpy(mempcpy(end, annex->entries, entries_size), &trailer, sizeof trailer);
}

struct error *layout_make(const struct linear_listing *old, const struct linear_listing *changed,
			  const uint8_t *code, uint64_t annex_offset, struct layout *ret)
{
	CLEANUP(annex_draft_free) struct annex_draft annex = { annex_offset };
	*ret = (struct layout){ xmemdup(code, changed->slot_map.slot_count * sizeof(word_t)) };
	for (size_t slot = 0; slot < changed->slot_map.slot_count; slot++) {
		struct group group = group_of(changed, slot);
		word_t word = EMPTY_SLOT;
		bool same = false;
		if (old)
			TRY(layout_compare(old, changed, slot, &same));
		if (same)
			continue;
		TRY(group.count > 1 ? add_detour(group, &annex, &word)
				    : encode(group, slot * sizeof word, &word));
		memcpy(ret->code + slot * sizeof word, &word, sizeof word);
	}
	if (annex.entry_count)
		close_annex(&annex, ret);
	return NULL;
}

void layout_free(struct layout *layout)
{
	free(TAKE(layout->code));
	bytes_free(&layout->annex);
}
