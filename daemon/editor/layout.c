#include "editor/layout.h"

#include <inttypes.h>

#include "editor/aim.h"

/* The lines of one slot. */
struct group {
	const struct outline *outline;
	size_t first, count;
};

static struct group group_of(const struct outline *outline, size_t slot)
{
	size_t first = seating_first(&outline->seating, slot);
	return (struct group){ outline, first, seating_first(&outline->seating, slot + 1) - first };
}

/* Encodes the lines as they would lie at that offset from the function's start. */
static struct error *encode(struct group group, uint64_t offset, word_t *ret)
{
	const struct outline *outline = group.outline;
	for (size_t i = 0; i < group.count; i++) {
		const struct line *line = &outline->listing.lines[group.first + i];
		ret[i] = line->word;
		if (!line->target)
			continue;
		uint64_t within = (uint64_t)line->target->integer - group.first * sizeof(word_t);
		int64_t target = (int64_t)(offset + within);
		/* A loop back to the first line passes through the slot, and so meets later
		 * changes. */
		bool inner = within >= sizeof(word_t) && within < group.count * sizeof(word_t);
		if (!inner && !seating_offset(&outline->seating, line->target->integer, &target))
			return error_new(ERR_UNSAFE,
					 "the branch at +0x%" PRIx64
					 " leads into the middle of the lines that are inserted at "
					 "+0x%" PRIx64
					 ". Between two old instructions only one line can be a "
					 "target from elsewhere; move a label",
					 outline_offset(outline, group.first), (uint64_t)target);
		TRY(aim_line(outline->arch, &outline->listing, group.first + i,
			     (int64_t)((uint64_t)target - offset - i * sizeof(word_t)), &ret[i]));
	}
	return NULL;
}

struct error *layout_compare(const struct outline *old, const struct outline *changed, size_t slot,
			     bool *same)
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
		const struct line *line = &group.outline->listing.lines[group.first + i];
		const char *reason =
			is_rooted(&line->instruction) ? "depends on its own address"
			: shape_is(line->instruction.shape, "CALL") && i + 1 < group.count
				? "returns past the lines that follow it"
				: NULL;
		if (reason)
			return error_new(ERR_UNSAFE,
					 "to insert lines at +0x%" PRIx64
					 ", '%s' would have to move, and it %s; insert them at "
					 "another place",
					 outline_offset(group.outline, group.first), line->text,
					 reason);
	}
	return NULL;
}

/* Adds the lines to the annex, and gives the branch to them. */
static struct error *add_detour(struct group group, uint64_t annex_offset, struct bytes *annex,
				word_t *ret)
{
	uint32_t arch = group.outline->arch;
	uint64_t offset = annex_offset + annex->size,
		 home = outline_offset(group.outline, group.first);
	size_t size = (group.count + 1) * sizeof(word_t);
	autofree word_t *words = xcalloc(size, 1);
	TRY(check_movable(group));
	TRY(encode(group, offset, words));
	TRY(aim_new_branch(arch,
			   (int64_t)(home + sizeof(word_t) - offset - group.count * sizeof(word_t)),
			   &words[group.count]));
	annex->data = xrealloc(annex->data, annex->size + size);
	memcpy(annex->data + annex->size, words, size);
	annex->size += size;
	return aim_new_branch(arch, (int64_t)(offset - home), ret);
}

static void close_annex(struct layout *layout, const struct annex_entry *entries, size_t count)
{
	struct annex_trailer trailer = { ANNEX_VERSION, (uint32_t)count };
	struct bytes *annex = &layout->annex;
	layout->annex_code_size = annex->size;
	annex->size += count * sizeof *entries + sizeof trailer;
	annex->data = xrealloc(annex->data, annex->size);
	memcpy(mempcpy(annex->data + layout->annex_code_size, entries, count * sizeof *entries),
	       &trailer, sizeof trailer);
}

struct error *layout_make(const struct outline *old, const struct outline *changed,
			  const uint8_t *code, uint64_t annex_offset, struct layout *ret)
{
	autofree struct annex_entry *entries = NULL;
	size_t count = 0;
	*ret = (struct layout){ xmemdup(code, changed->seating.slot_count * sizeof(word_t)) };
	for (size_t slot = 0; slot < changed->seating.slot_count; slot++) {
		struct group group = group_of(changed, slot);
		word_t word = EMPTY_SLOT;
		bool same = false;
		if (old)
			TRY(layout_compare(old, changed, slot, &same));
		if (same)
			continue;
		if (group.count > 1) {
			size_t own = seating_own(&changed->seating, slot) - group.first;
			*APPEND(entries, count) =
				(struct annex_entry){ (uint32_t)slot, (uint32_t)group.count,
						      (uint32_t)own };
			TRY(add_detour(group, annex_offset, &ret->annex, &word));
		} else {
			TRY(encode(group, slot * sizeof word, &word));
		}
		memcpy(ret->code + slot * sizeof word, &word, sizeof word);
	}
	if (count)
		close_annex(ret, entries, count);
	return NULL;
}

void layout_free(struct layout *layout)
{
	free(TAKE(layout->code));
	bytes_free(&layout->annex);
}
