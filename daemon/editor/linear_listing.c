#include "editor/linear_listing.h"

#include "editor/aim.h"

struct detour {
	struct annex_entry entry;
	uint64_t offset; /* from the function's start */
	size_t first;	 /* the index of its first word in struct stored */
};

/* The function's words, followed by those of every detour that a slot may lead to. */
struct stored {
	word_t *words;
	size_t count;
	struct detour *detours;
	size_t detour_count;
	struct listing listing;
};

static void stored_free(struct stored *stored)
{
	free(stored->words);
	free(stored->detours);
	listing_free(&stored->listing);
}

static bool add_annex(struct stored *stored, const struct annex *annex)
{
	const uint8_t *data = annex->content.data;
	size_t words = annex->content.size / sizeof(word_t), at = 0;
	struct annex_trailer trailer;
	if (!words || annex->content.size % sizeof(word_t))
		return false;
	memcpy(&trailer, data + --words * sizeof(word_t), sizeof trailer);
	if (trailer.version != ANNEX_VERSION || trailer.entries > words)
		return false;
	words -= trailer.entries;
	for (size_t i = 0; i < trailer.entries; i++, at++) {
		struct detour detour = { .offset = annex->address + at * sizeof(word_t),
					 .first = stored->count };
		memcpy(&detour.entry, data + (words + i) * sizeof(word_t), sizeof detour.entry);
		if (detour.entry.lines >= words - at || detour.entry.own >= detour.entry.lines)
			return false;
		*APPEND(stored->detours, stored->detour_count) = detour;
		for (size_t line = 0; line < detour.entry.lines; line++)
			*APPEND(stored->words, stored->count) =
				word_load(data + at++ * sizeof(word_t));
	}
	return true;
}

static int compare_detours(const void *one, const void *other)
{
	const struct detour *a = one, *b = other;
	if (a->entry.slot != b->entry.slot)
		return a->entry.slot > b->entry.slot ? 1 : -1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

/*
 * Sorts the detours. If several have the same slot and offset, keeps the detour of the earliest
 * annex.
 */
static void sort_detours(struct stored *stored)
{
	struct detour *detours = stored->detours;
	size_t kept = 0;
	if (detours)
		qsort(detours, stored->detour_count, sizeof *detours, compare_detours);
	for (size_t i = 0; detours && i < stored->detour_count; i++) {
		if (!kept || compare_detours(&detours[kept - 1], &detours[i]))
			detours[kept++] = detours[i];
		else if (detours[i].first < detours[kept - 1].first)
			detours[kept - 1] = detours[i];
	}
	stored->detour_count = kept;
}

/* Returns a slot's lines: the detour that the slot branches to, or else the slot's own word. */
static struct detour follow(const struct stored *stored, size_t slot)
{
	const struct line *line = &stored->listing.lines[slot];
	bool jumps = line->target && !line->instruction.guard.kind &&
		     strcmp(line->instruction.shape, "BRA #") == 0;
	const struct detour *found =
		jumps && stored->detours
			? bsearch(&(struct detour){ { (uint32_t)slot },
						    (uint64_t)line->target->integer },
				  stored->detours, stored->detour_count, sizeof *found,
				  compare_detours)
			: NULL;
	if (found)
		return *found;
	return (struct detour){ { (uint32_t)slot, line->word != EMPTY_SLOT },
				slot * sizeof(word_t),
				slot };
}

static struct error *straighten(const struct stored *stored, const struct detour *detour,
				const struct linear_listing *linear, word_t *words)
{
	size_t first = slot_map_first(&linear->slot_map, detour->entry.slot);
	for (size_t i = 0; i < detour->entry.lines; i++) {
		const struct line *line = &stored->listing.lines[detour->first + i];
		words[first + i] = line->word;
		if (!line->target)
			continue;
		uint64_t within = (uint64_t)line->target->integer - detour->first * sizeof(word_t);
		uint64_t position =
			within < detour->entry.lines * sizeof(word_t)
				? first * sizeof(word_t) + within
				: (uint64_t)slot_map_position(&linear->slot_map,
							      (int64_t)(detour->offset + within));
		TRY(aim_line(linear->arch, &stored->listing, detour->first + i,
			     (int64_t)(position - (first + i) * sizeof(word_t)),
			     &words[first + i]));
	}
	return NULL;
}

struct error *linear_listing_read(uint32_t arch, const struct bytes *code,
				  const struct annex *annexes, size_t annex_count,
				  const struct listing *known, struct linear_listing *ret)
{
	CLEANUP(stored_free) struct stored stored = { 0 };
	struct slot_map *slot_map = &ret->slot_map;
	*ret = (struct linear_listing){ arch, .slot_map.slot_count = code->size / sizeof(word_t) };
	for (size_t slot = 0; slot < slot_map->slot_count; slot++)
		*APPEND(stored.words, stored.count) = word_load(code->data + slot * sizeof(word_t));
	for (size_t i = 0; i < annex_count; i++)
		if (!add_annex(&stored, &annexes[i]))
			return error_new(ERR_BAD_FORMAT,
					 "a patch's inserted lines are damaged, or from a later "
					 "release; make the patch again");
	sort_detours(&stored);
	TRY(listing_remake(arch, (uint8_t *)stored.words, stored.count * sizeof(word_t), known,
			   &stored.listing));
	for (size_t slot = 0; slot < slot_map->slot_count; slot++) {
		struct annex_entry entry = follow(&stored, slot).entry;
		for (size_t i = 0; i < entry.lines; i++)
			*APPEND(slot_map->line_slots, slot_map->count) =
				(struct line_slot){ slot, i == entry.own };
	}
	if (!stored.detour_count && slot_map_is_plain(slot_map)) {
		ret->listing = stored.listing;
		stored.listing = (struct listing){ 0 };
		return NULL;
	}
	autofree word_t *words = xcalloc(slot_map->count, sizeof *words);
	for (size_t slot = 0; slot < slot_map->slot_count; slot++) {
		struct detour detour = follow(&stored, slot);
		TRY(straighten(&stored, &detour, ret, words));
	}
	return listing_remake(arch, (uint8_t *)words, slot_map->count * sizeof *words,
			      &stored.listing, &ret->listing);
}

void linear_listing_free(struct linear_listing *linear)
{
	listing_free(&linear->listing);
	free(linear->slot_map.line_slots);
}

word_t *linear_listing_words(const struct linear_listing *linear)
{
	word_t *words = xcalloc(linear->listing.count, sizeof *words);
	for (size_t i = 0; i < linear->listing.count; i++)
		words[i] = linear->listing.lines[i].word;
	return words;
}

uint64_t linear_listing_offset(const struct linear_listing *linear, size_t line)
{
	return linear->slot_map.line_slots[line].slot * sizeof(word_t);
}
