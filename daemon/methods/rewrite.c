/* code.write, when it is given something other than bytes. */
#include "editor/rewrite.h"

#include <inttypes.h>

#include "editor/context.h"
#include "editor/hazards.h"
#include "editor/revise.h"
#include "methods/handlers.h"

struct error *call_open_revision(struct call *call, const char *place, struct revision *ret,
				 uint64_t *offset)
{
	struct program *program;
	struct location at;
	TRY(call_begin(call, &program));
	TRY(location_find(&program->catalog, place, &at));
	TRY(revision_open(program, at.function, ret));
	TRY(patch_list_check_in_use(&program->patches, at.function, at.offset));
	call_end(call);
	*offset = at.offset;
	return NULL;
}

struct error *call_apply_layouts(struct call *call, const struct revision *revisions, size_t count)
{
	CLEANUP(draft_free) struct draft draft = { 0 };
	TRY(call_begin(call, &draft.program));
	for (size_t i = 0; i < count; i++)
		TRY(revision_draft(&revisions[i], &draft));
	return call_apply(call, &draft);
}

struct error *call_commit_revision(struct call *call, struct revision *revision)
{
	if (!param_bool(call, "force"))
		TRY(hazards_check(revision));
	if (param_bool(call, "dry_run"))
		return call_unchanged(call, revision_try(revision));
	TRY(revisions_place(&call->target->program, revision, 1));
	return call_apply_layouts(call, revision, 1);
}

static struct error *change_word(const struct call *call, word_t *word)
{
	if (param_bool(call, "nop"))
		*word = context_nop_for(*word);
	if (param_int(call, "flip_bit", -1) >= 0)
		*word ^= ONE_BIT(param_int(call, "flip_bit", 0));
	return param_string(call, "control") ? rewrite_control(param_string(call, "control"), word)
					     : NULL;
}

/* For fault injection, which makes thousands of these: no tool is run. */
static struct error *change_unchecked(struct call *call, struct revision *revision, uint64_t offset)
{
	word_t word = word_load(revision->resident.data + offset);
	TRY(change_word(call, &word));
	revision->layout.code = xmemdup(revision->resident.data, revision->resident.size);
	memcpy(revision->layout.code + offset, &word, sizeof word);
	return call_apply_layouts(call, revision, 1);
}

static struct error *change_in_place(const struct call *call, struct revision *revision,
				     size_t index)
{
	struct seating seating = revision->old.seating;
	autofree word_t *words = outline_words(&revision->old);
	if (param_string(call, "asm"))
		TRY(rewrite_text(&revision->old, index, param_string(call, "asm"),
				 call_progress(call), words));
	TRY(change_word(call, &words[index]));
	seating.seats = xmemdup(seating.seats, seating.count * sizeof *seating.seats);
	revision->origins = xcalloc(seating.count, sizeof *revision->origins);
	for (size_t i = 0; i < seating.count; i++)
		revision->origins[i] = i;
	return revision_change(revision, words, seating);
}

static struct error *check_place(const struct call *call, const struct revision *revision,
				 uint64_t offset)
{
	CLEANUP(bytes_free) struct bytes expected = member_bytes(call->params, "expect");
	if (offset % sizeof(word_t))
		return error_new(ERR_OUT_OF_RANGE,
				 "offset 0x%" PRIx64
				 " is inside an instruction; give a multiple of 16",
				 offset);
	if (expected.size > revision->resident.size - offset ||
	    (expected.size &&
	     memcmp(revision->resident.data + offset, expected.data, expected.size) != 0))
		return error_new(ERR_MISMATCH,
				 "the place does not hold the expected bytes, so nothing was "
				 "written; cudaliv read shows what it holds");
	return NULL;
}

struct error *call_rewrite(struct call *call)
{
	CLEANUP(revision_free) struct revision revision = { 0 };
	const char *text = param_string(call, "asm");
	uint64_t offset;
	TRY(call_open_revision(call, param_string(call, "at"), &revision, &offset));
	TRY(check_place(call, &revision, offset));
	if (param_bool(call, "force") && !text && !revision.annex_count)
		return change_unchecked(call, &revision, offset);
	TRY(revision_read(&revision));
	size_t index = seating_own(&revision.old.seating, offset / sizeof(word_t));
	if (index == NOWHERE)
		return error_new(
			ERR_OUT_OF_RANGE,
			"the instruction at 0x%" PRIx64
			" has been deleted; cudaliv disasm shows the offsets of the others",
			offset);
	autofree char *listing = param_bool(call, "insert")
					 ? listing_with_insertion(&revision.old, index, text)
					 : NULL;
	TRY(listing ? revise(&revision, listing, call_progress(call))
		    : change_in_place(call, &revision, index));
	return call_commit_revision(call, &revision);
}
