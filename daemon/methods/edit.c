/* sass.edit. */
#include "editor/revise.h"
#include "editor/wholeness.h"
#include "methods/handlers.h"
#include "sass/control.h"

/* Lines of a slot. */
struct run {
	const struct outline *outline;
	size_t start, end;
};

static struct run run_of(const struct outline *outline, size_t slot)
{
	return (struct run){ outline, seating_first(&outline->seating, slot),
			     seating_first(&outline->seating, slot + 1) };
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

static void add_run(json_t *diff, const char *change, struct run run)
{
	const struct listing *listing = &run.outline->listing;
	for (size_t i = run.start; i < run.end; i++) {
		autofree char *text = listing_text(listing, &listing->lines[i]);
		autofree char *control = control_format(listing->lines[i].word);
		json_array_append_new(diff,
				      json_pack("{ss so ss so}", "change", change, "offset",
						json_address(outline_offset(run.outline, i)),
						"control", control, "text", json_printable(text)));
	}
}

static struct error *list_differences(const struct revision *revision, json_t *diff)
{
	for (size_t slot = 0; slot < revision->old.seating.slot_count; slot++) {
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
		add_run(diff, "-", old);
		add_run(diff, "+", changed);
	}
	return NULL;
}

struct error *handle_edit(struct call *call)
{
	CLEANUP(revision_free) struct revision revision = { 0 };
	autofree char *text = NULL;
	autojson json_t *diff = json_array();
	uint64_t offset;
	TRY(param_text(call, &text));
	TRY(call_open_revision(call, param_string(call, "kernel"), &revision, &offset));
	if (!param_bool(call, "force"))
		TRY(wholeness_check_name(text, revision.elf.name));
	TRY(revision_read(&revision));
	autojson json_t *digest = json_outline_digest(&revision.old);
	if (param_string(call, "digest") &&
	    strcasecmp(param_string(call, "digest"), json_string_value(digest)) != 0)
		return error_new(ERR_MISMATCH, "the kernel has changed since it was listed, and "
					       "this edit would undo that; list it again");
	TRY(revise(&revision, text, call_progress(call)));
	TRY(list_differences(&revision, diff));
	TRY(call_commit_revision(call, &revision));
	json_object_set(call->result, "diff", diff);
	return NULL;
}
