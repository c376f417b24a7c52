#include "engine/revert.h"

void revert_result_free(struct revert_result *result)
{
	free(result->reverted.ids);
	free(result->gone.ids);
}

bool id_list_has(const struct id_list *list, uint32_t id)
{
	for (size_t i = 0; list && i < list->count; i++)
		if (list->ids[i] == id)
			return true;
	return !list;
}

struct error *id_list_check(const struct id_list *list, const struct patch_list *patches)
{
	for (size_t i = 0; list && i < list->count; i++)
		if (!patch_list_find(patches, list->ids[i]))
			return error_new(ERR_NO_PATCH,
					 "there is no patch %u; cudaliv patches lists them",
					 list->ids[i]);
	return NULL;
}

static size_t first_of(const struct id_list *chosen, const struct patch_list *patches)
{
	size_t first = chosen ? patches->count : 0;
	for (size_t i = 0; chosen && i < chosen->count; i++) {
		const struct patch *patch = patch_list_find(patches, chosen->ids[i]);
		first = patch ? MIN(first, (size_t)(patch - patches->items)) : first;
	}
	return first;
}

static bool overlaps(const struct patch *patch, const struct range *range)
{
	for (const struct range *other = patch->ranges; other < patch->ranges + patch->range_count;
	     other++)
		if (!other->gone && other->site.address == range->site.address &&
		    other->offset < range->offset + range->size &&
		    range->offset < other->offset + other->size)
			return true;
	return false;
}

static struct error *take_off(struct draft *draft, const struct patch *patch,
			      const struct id_list *chosen)
{
	const struct patch_list *patches = &draft->program->patches;
	for (const struct range *range = patch->ranges; range < patch->ranges + patch->range_count;
	     range++) {
		struct sheet *sheet = NULL;
		if (!range->gone)
			TRY(draft_sheet(draft,
					catalog_at(&draft->program->catalog, range->site.address),
					&sheet));
		/* Reading the function may have shown that it is gone. */
		if (!sheet || range->gone)
			continue;
		for (const struct patch *later = patch + 1;
		     chosen && later < patches->items + patches->count; later++)
			if (!id_list_has(chosen, later->id) && overlaps(later, range))
				return error_new(ERR_OVERLAP,
						 "patch %u changed the same instructions after "
						 "patch %u; revert it first, or both together",
						 later->id, patch->id);
		memcpy(sheet->wanted + range->offset, range->before, range->size);
	}
	if (chosen && patch_is_gone(patch))
		return error_new(ERR_MODULE_GONE,
				 "patch %u is no longer in the program, whose module was unloaded "
				 "or overwritten, so nothing "
				 "was written; cudaliv revert --all takes it off the list",
				 patch->id);
	return NULL;
}

struct error *revert_draft(struct draft *draft, const struct id_list *chosen)
{
	const struct patch_list *patches = &draft->program->patches;
	for (size_t i = patches->count, first = first_of(chosen, patches); i-- > first;) {
		const struct patch *patch = &patches->items[i];
		if (!id_list_has(chosen, patch->id))
			continue;
		TRY(take_off(draft, patch, chosen));
		if (patch->replacement && !patch_is_gone(patch))
			draft_wait_for_launches(draft, patch->replacement);
	}
	return NULL;
}

struct error *revert_check(struct program *program, const struct id_list *chosen)
{
	CLEANUP(draft_free) struct draft draft = { .program = program };
	TRY(id_list_check(chosen, &program->patches));
	return revert_draft(&draft, chosen);
}

static struct error *revert_announce(struct program *program, const struct id_list *chosen)
{
	for (size_t i = first_of(chosen, &program->patches); i < program->patches.count; i++) {
		struct patch *patch = &program->patches.items[i];
		if (!id_list_has(chosen, patch->id) || patch_is_gone(patch))
			continue;
		patch_list_set_state(&program->patches, patch, PATCH_REVERTING);
		TRY(journal_set_state(program->journal, patch));
	}
	return NULL;
}

/* After a failure the patches stay PATCH_REVERTING, and the next command finds them in place. */
struct error *revert_patches(struct program *program, const struct id_list *chosen,
			     const struct change_options *options, struct revert_result *ret)
{
	struct patch_list *patches = &program->patches;
	CLEANUP(draft_free) struct draft draft = { .program = program };
	struct commit_result result;
	TRY(id_list_check(chosen, patches));
	TRY(revert_draft(&draft, chosen));
	TRY(revert_announce(program, chosen));
	if (draft.sheet_count)
		TRY(draft_commit(&draft, options, &result));
	for (size_t i = first_of(chosen, patches); i < patches->count; i++) {
		struct patch *patch = &patches->items[i];
		if (!id_list_has(chosen, patch->id))
			continue;
		struct id_list *list = patch_is_gone(patch) ? &ret->gone : &ret->reverted;
		*APPEND(list->ids, list->count) = patch->id;
		program_note_state(program, patch, PATCH_REMOVED);
	}
	patch_list_sweep(patches);
	return NULL;
}

struct error *revert_in_command(struct program *program, const struct id_list *chosen,
				const struct change_options *options)
{
	CLEANUP(revert_result_free) struct revert_result result = { 0 };
	struct error *err = program_begin(program);
	if (!err)
		err = revert_patches(program, chosen, options, &result);
	program_end(program);
	return err;
}

static void note_outcome(struct program *program, uint32_t first_new,
			 const struct id_list *superseded, bool done)
{
	struct patch_list *patches = &program->patches;
	for (struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++) {
		bool fresh = patch->id >= first_new;
		if (fresh || id_list_has(superseded, patch->id))
			program_note_state(program, patch,
					   fresh == done ? PATCH_APPLIED : PATCH_REMOVED);
	}
	patch_list_sweep(patches);
}

struct error *revert_and_apply(struct draft *draft, const struct id_list *superseded,
			       struct patch_list *fresh, const struct change_options *options,
			       struct commit_result *result)
{
	struct program *program = draft->program;
	uint32_t first = program->patches.last_id + 1;
	struct error *err = revert_announce(program, superseded);
	for (size_t i = 0; !err && i < fresh->count; i++)
		err = program_record(program, &fresh->items[i]);
	if (!err && draft->sheet_count)
		err = draft_commit(draft, options, result);
	/* Where the outcome is unknown, the next command settles it by reading the code. */
	if (!err || error_exit_status(err->code) != EXIT_STATE_UNKNOWN)
		note_outcome(program, first, superseded, !err);
	return err;
}
