#include "change/edit.h"

#include <inttypes.h>
#include <strings.h>

#include "editor/context.h"
#include "editor/hazards.h"
#include "editor/revise.h"
#include "editor/rewrite.h"
#include "editor/wholeness.h"
#include "engine/commit.h"
#include "sass/control.h"

struct error *edit_commit(const struct request *request, struct draft *draft,
			  struct edit_result *ret)
{
	const struct patch *patch;
	if (request->dry_run)
		return draft_check(draft);
	TRY(draft_apply(draft, &request->options, &patch, &ret->commit));
	ret->patch = patch ? patch->id : 0;
	return NULL;
}

struct error *edit_commit_layouts(struct request *request, const struct revision *revisions,
				  size_t count, struct edit_result *ret)
{
	CLEANUP(draft_free) struct draft draft = { request->lock.program };
	TRY(lock_begin(&request->lock));
	for (size_t i = 0; i < count; i++)
		TRY(revision_draft(&revisions[i], &request->lock, &draft));
	return edit_commit(request, &draft, ret);
}

static struct error *resolve(struct request *request, const char *place, struct revision *ret,
			     uint64_t *offset)
{
	struct program *program = request->lock.program;
	struct location at;
	TRY(lock_begin(&request->lock));
	TRY(location_find(&program->catalog, place, &at));
	TRY(revision_open(program, at.function, ret));
	*offset = at.offset;
	return patch_list_check_in_use(&program->patches, at.function, at.offset);
}

static struct error *check_and_commit(struct request *request, struct revision *revision,
				      struct edit_result *ret)
{
	if (!request->force)
		TRY(hazards_check(revision));
	if (request->dry_run)
		return revision_try(revision);
	TRY(revisions_place(&request->lock, revision, 1));
	return edit_commit_layouts(request, revision, 1, ret);
}

static struct error *change_word(const struct rewrite *rewrite, word_t *word)
{
	if (rewrite->nop)
		*word = context_nop_for(*word);
	if (rewrite->flip_bit >= 0)
		*word ^= ONE_BIT(rewrite->flip_bit);
	return rewrite->control ? rewrite_control(rewrite->control, word) : NULL;
}

/*
 * Changes one instruction without checks, for fault injection, which makes thousands of such
 * changes. No tool is run, so the lock is kept.
 */
static struct error *change_unchecked(struct request *request, const struct rewrite *rewrite,
				      struct revision *revision, uint64_t offset,
				      struct edit_result *ret)
{
	word_t word = word_load(revision->resident.data + offset);
	TRY(change_word(rewrite, &word));
	revision->layout.code = xmemdup(revision->resident.data, revision->resident.size);
	memcpy(revision->layout.code + offset, &word, sizeof word);
	program_end(request->lock.program);
	return edit_commit_layouts(request, revision, 1, ret);
}

static struct error *change_in_place(const struct request *request, const struct rewrite *rewrite,
				     struct revision *revision, size_t index)
{
	struct slot_map slot_map = revision->old.slot_map;
	autofree word_t *words = linear_listing_words(&revision->old);
	if (rewrite->text)
		TRY(rewrite_text(&revision->old, index, rewrite->text, request->progress, words));
	TRY(change_word(rewrite, &words[index]));
	slot_map.line_slots =
		xmemdup(slot_map.line_slots, slot_map.count * sizeof *slot_map.line_slots);
	revision->origins = xcalloc(slot_map.count, sizeof *revision->origins);
	for (size_t i = 0; i < slot_map.count; i++)
		revision->origins[i] = i;
	return revision_change(revision, words, slot_map);
}

static struct error *check_place(const struct revision *revision, uint64_t offset,
				 const struct bytes *expected)
{
	if (offset % sizeof(word_t))
		return error_new(ERR_OUT_OF_RANGE,
				 "offset 0x%" PRIx64
				 " is inside an instruction; give a multiple of 16",
				 offset);
	if (expected->size > revision->resident.size - offset ||
	    (expected->size &&
	     memcmp(revision->resident.data + offset, expected->data, expected->size) != 0))
		return error_new(ERR_MISMATCH,
				 "the place does not hold the expected bytes, so nothing was "
				 "written; cudaliv read shows what it holds");
	return NULL;
}

static struct error *try_rewrite(struct request *request, const struct rewrite *rewrite,
				 struct edit_result *ret)
{
	CLEANUP(revision_free) struct revision revision = { 0 };
	uint64_t offset;
	TRY(resolve(request, rewrite->place, &revision, &offset));
	TRY(check_place(&revision, offset, &rewrite->expected));
	if (request->force && !rewrite->text && !revision.annex_count)
		return change_unchecked(request, rewrite, &revision, offset, ret);
	lock_release(&request->lock);
	TRY(revision_read(&revision));
	size_t index = slot_map_own(&revision.old.slot_map, offset / sizeof(word_t));
	if (index == NOWHERE)
		return error_new(
			ERR_OUT_OF_RANGE,
			"the instruction at 0x%" PRIx64
			" has been deleted; cudaliv disasm shows the offsets of the others",
			offset);
	autofree char *listing =
		rewrite->insert ? listing_with_insertion(&revision.old, index, rewrite->text)
				: NULL;
	TRY(listing ? revise(&revision, listing, request->progress)
		    : change_in_place(request, rewrite, &revision, index));
	return check_and_commit(request, &revision, ret);
}

struct error *change_rewrite(struct request *request, const struct rewrite *rewrite,
			     struct edit_result *ret)
{
	struct error *err;
	do
		err = try_rewrite(request, rewrite, ret);
	while (lock_should_retry(&request->lock, &err));
	return err;
}

/* The lines of a listing that belong to one instruction slot. */
struct run {
	const struct linear_listing *linear;
	size_t start, end;
};

static struct run run_of(const struct linear_listing *linear, size_t slot)
{
	return (struct run){ linear, slot_map_first(&linear->slot_map, slot),
			     slot_map_first(&linear->slot_map, slot + 1) };
}

static bool is_unchanged(const struct revision *revision, size_t old, size_t changed)
{
	const struct line *a = &revision->old.listing.lines[old],
			  *b = &revision->changed.listing.lines[changed];
	if (!a->target || !b->target)
		return a->word == b->word;
	const struct line *target = listing_target(&revision->changed.listing, b);
	return revision->origins[changed] == old && target &&
	       !((a->word ^ b->word) & (CONTROL_MASK | WORD_MASK(0, OPERANDS_AT))) &&
	       strcmp(a->instruction.shape, b->instruction.shape) == 0 &&
	       revision->origins[target - revision->changed.listing.lines] * sizeof(word_t) ==
		       (uint64_t)a->target->integer;
}

static void add_run(struct listing_edit *edit, struct run run)
{
	for (size_t i = run.start; i < run.end; i++)
		*APPEND(edit->differences, edit->difference_count) =
			(struct differing_line){ run.linear, i };
}

static struct error *list_differences(struct listing_edit *edit)
{
	const struct revision *revision = &edit->revision;
	for (size_t slot = 0; slot < revision->old.slot_map.slot_count; slot++) {
		struct run old = run_of(&revision->old, slot),
			   changed = run_of(&revision->changed, slot);
		bool same;
		TRY(layout_compare(&revision->old, &revision->changed, slot, &same));
		if (same)
			continue;
		for (; old.start < old.end && changed.start < changed.end &&
		       is_unchanged(revision, old.start, changed.start);
		     old.start++)
			changed.start++;
		for (; old.start < old.end && changed.start < changed.end &&
		       is_unchanged(revision, old.end - 1, changed.end - 1);
		     old.end--)
			changed.end--;
		add_run(edit, old);
		add_run(edit, changed);
	}
	return NULL;
}

struct digest linear_listing_digest(const struct linear_listing *linear)
{
	autofree word_t *words = linear_listing_words(linear);
	struct digest digest;
	digest_of(words, linear->listing.count * sizeof *words, &digest);
	return digest;
}

void listing_edit_free(struct listing_edit *edit)
{
	revision_free(&edit->revision);
	free(TAKE(edit->differences));
	edit->difference_count = 0;
}

static struct error *try_listing(struct request *request, struct listing_edit *edit,
				 struct edit_result *ret)
{
	struct revision *revision = &edit->revision;
	uint64_t offset;
	listing_edit_free(edit);
	TRY(resolve(request, edit->kernel, revision, &offset));
	lock_release(&request->lock);
	if (!request->force)
		TRY(wholeness_check_name(edit->text, revision->elf.name));
	TRY(revision_read(revision));
	struct digest digest = linear_listing_digest(&revision->old);
	autofree char *hex = hex_format(&digest, sizeof digest);
	if (edit->digest && strcasecmp(edit->digest, hex) != 0)
		return error_new(ERR_MISMATCH, "the kernel has changed since it was listed, and "
					       "this edit would undo that; list it again");
	TRY(revise(revision, edit->text, request->progress));
	TRY(list_differences(edit));
	return check_and_commit(request, revision, ret);
}

struct error *change_listing(struct request *request, struct listing_edit *edit,
			     struct edit_result *ret)
{
	struct error *err;
	do
		err = try_listing(request, edit, ret);
	while (lock_should_retry(&request->lock, &err));
	return err;
}
