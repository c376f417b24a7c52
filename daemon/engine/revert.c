#include "engine/revert.h"

#include <search.h>

#include "base/cancel.h"
#include "engine/commit.h"
#include "engine/redirects.h"
#include "engine/wait.h"

void revert_result_free(struct revert_result *result)
{
	free(result->reverted.ids);
	free(result->gone.ids);
}

/* The chosen patches, by their indices in the list. No patch before `first` is chosen. */
struct selection {
	size_t first, count;
	bool *chosen;		   /* one for each patch from `first` on */
	enum patch_state *earlier; /* each of those patches' state before the revert */
};

static void selection_free(const struct selection *selection)
{
	free(selection->chosen);
	free(selection->earlier);
}

static struct selection select_patches(const struct id_list *ids, const struct patch_list *patches)
{
	struct selection selection = { ids ? patches->count : 0 };
	for (size_t i = 0; ids && i < ids->count; i++) {
		const struct patch *patch = patch_list_find(patches, ids->ids[i]);
		if (patch)
			selection.first = MIN(selection.first, (size_t)(patch - patches->items));
	}
	selection.count = patches->count - selection.first;
	selection.chosen = xcalloc(selection.count, sizeof *selection.chosen);
	selection.earlier = xcalloc(selection.count, sizeof *selection.earlier);
	for (size_t i = 0; i < selection.count; i++) {
		uint32_t covered = patches->items[selection.first + i].covers;
		selection.chosen[i] = !ids || (covered && id_list_has(ids, covered));
		selection.earlier[i] = patch_state(&patches->items[selection.first + i]);
	}
	for (size_t i = 0; ids && i < ids->count; i++) {
		const struct patch *patch = patch_list_find(patches, ids->ids[i]);
		if (patch)
			selection.chosen[(size_t)(patch - patches->items) - selection.first] = true;
	}
	for (size_t i = 0; ids && patches->elaborate && i < selection.count; i++) {
		const struct patch *own = &patches->items[selection.first + i];
		for (size_t later = i;
		     selection.chosen[i] && patch_redirect(own) && ++later < selection.count;)
			selection.chosen[later] |= patch_depends_on(own + (later - i), own);
	}
	return selection;
}

/* An instruction that was changed by a patch that is not being reverted. */
struct cover {
	uint64_t address;
	uint32_t patch;
};

static int compare_covers(const void *one, const void *other)
{
	uint64_t a = ((const struct cover *)one)->address,
		 b = ((const struct cover *)other)->address;
	return (a > b) - (a < b);
}

static void covers_free(void **tree)
{
	tdestroy(*tree, free);
}

/* Patches come newest first, so each instruction ends up with the oldest patch's id. */
static void covers_add(void **tree, const struct patch *patch)
{
	for (struct range *range = NULL; patch_next_range(patch, &range);) {
		for (uint64_t at = 0; !range->gone && at < range->size; at += INSTRUCTION_SIZE) {
			struct cover cover = { range->site.address + range->offset + at,
					       patch->id };
			struct cover **known = tfind(&cover, tree, compare_covers);
			if (known)
				**known = cover;
			else if (!tsearch(xmemdup(&cover, sizeof cover), tree, compare_covers))
				abort();
		}
	}
}

static struct error *take_off(struct draft *draft, const struct patch *patch, void *const *covers)
{
	for (struct range *range = NULL; patch_next_range(patch, &range);) {
		struct function_copy *copy;
		if (range->gone || !range->size)
			continue;
		TRY(draft_function_copy(
			draft, catalog_at(&draft->program->catalog, range->site.address), &copy));
		for (uint64_t at = 0; at < range->size; at += INSTRUCTION_SIZE) {
			struct cover *const *later =
				tfind(&(struct cover){ range->site.address + range->offset + at },
				      covers, compare_covers);
			if (later)
				return error_new(ERR_OVERLAP,
						 "patch %u changed the same instructions after "
						 "patch %u; revert it first, or both together",
						 (*later)->patch, patch->id);
		}
		memcpy(copy->wanted + range->offset, range->before, range->size);
	}
	return NULL;
}

/* Reading a function may show that patches to it are gone. */
static struct error *read_functions(struct draft *draft, const struct patch *patch)
{
	struct function_copy *copy;
	for (struct range *range = NULL; patch_next_range(patch, &range);)
		if (!range->gone && range->size)
			TRY(draft_function_copy(
				draft, catalog_at(&draft->program->catalog, range->site.address),
				&copy));
	return NULL;
}

struct error *revert_draft(struct draft *draft, const struct id_list *chosen)
{
	const struct patch_list *patches = &draft->program->patches;
	CLEANUP(selection_free) struct selection selection = select_patches(chosen, patches);
	CLEANUP(covers_free) void *covers = NULL;
	for (size_t i = selection.count; i--;)
		if (selection.chosen[i])
			TRY(read_functions(draft, &patches->items[selection.first + i]));
	for (size_t i = selection.count; i--;) {
		const struct patch *patch = &patches->items[selection.first + i];
		if (!selection.chosen[i]) {
			covers_add(&covers, patch);
			continue;
		}
		if (chosen && patch_is_gone(patch))
			return error_new(
				ERR_MODULE_GONE,
				"patch %u is no longer in the program, whose module was unloaded "
				"or overwritten, so nothing "
				"was written; cudaliv revert --all takes it off the list",
				patch->id);
		TRY(take_off(draft, patch, &covers));
		if (patch_redirect(patch))
			draft_drop_rule(draft, patch_redirect(patch), patch->id);
		else if (patch->replacement && patch_binding(patch))
			draft_wait_for_launches(draft, patch_binding(patch));
	}
	return NULL;
}

struct error *revert_check(struct program *program, const struct id_list *chosen)
{
	CLEANUP(draft_free) struct draft draft = { .program = program };
	CLEANUP(id_list_free) struct id_list all = { 0 };
	TRY(id_list_check(chosen, &program->patches));
	if (chosen)
		TRY(waits_add_bound(program, chosen, &all));
	return revert_draft(&draft, chosen ? &all : NULL);
}

static void revert_announce(struct program *program, const struct selection *selection)
{
	for (size_t i = 0; i < selection->count; i++) {
		struct patch *patch = &program->patches.items[selection->first + i];
		if (selection->chosen[i] && !patch_is_gone(patch))
			program_note_state(program, patch, PATCH_REVERTING);
	}
}

/* Where the outcome is unknown, the next command settles it by reading the code. */
static bool changed_nothing(const struct error *err)
{
	return err && error_exit_status(err->code) != EXIT_STATE_UNKNOWN;
}

static void revert_withdraw(struct program *program, const struct selection *selection)
{
	for (size_t i = 0; i < selection->count; i++) {
		struct patch *patch = &program->patches.items[selection->first + i];
		if (patch_state(patch) != selection->earlier[i])
			program_note_state(program, patch, selection->earlier[i]);
	}
}

static struct error *revert_exactly(struct program *program, const struct id_list *chosen,
				    const struct change_options *options, struct revert_result *ret)
{
	struct patch_list *patches = &program->patches;
	CLEANUP(draft_free) struct draft draft = { .program = program };
	CLEANUP(selection_free) struct selection selection = select_patches(chosen, patches);
	TRY(id_list_check(chosen, patches));
	TRY(revert_draft(&draft, chosen));
	revert_announce(program, &selection);
	struct error *err = draft_commit(&draft, options, &ret->commit);
	if (changed_nothing(err))
		revert_withdraw(program, &selection);
	TRY(err);
	for (size_t i = 0; i < selection.count; i++) {
		struct patch *patch = &patches->items[selection.first + i];
		if (!selection.chosen[i])
			continue;
		struct id_list *list = patch_is_gone(patch) ? &ret->gone : &ret->reverted;
		*APPEND(list->ids, list->count) = patch->id;
		program_note_state(program, patch, PATCH_REMOVED);
	}
	patch_list_sweep(patches);
	return NULL;
}

struct error *revert_patches(struct program *program, const struct id_list *chosen,
			     const struct change_options *options, struct revert_result *ret)
{
	CLEANUP(id_list_free) struct id_list all = { 0 };
	if (chosen)
		TRY(waits_add_bound(program, chosen, &all));
	return revert_exactly(program, chosen ? &all : NULL, options, ret);
}

struct error *revert_in_command(struct program *program, const struct id_list *chosen,
				const struct change_options *options)
{
	CLEANUP(revert_result_free) struct revert_result result = { 0 };
	struct cancel_token *token = TAKE(cancel_token);
	struct error *err = program_begin(program);
	if (!err)
		err = revert_patches(program, chosen, options, &result);
	program_end(program);
	cancel_token = token;
	return err;
}

static void note_outcome(struct program *program, uint32_t first_new,
			 const struct id_list *superseded, bool done)
{
	struct patch_list *patches = &program->patches;
	for (struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++) {
		if (patch->id >= first_new)
			program_note_state(program, patch, done ? PATCH_APPLIED : PATCH_REMOVED);
		else if (done && id_list_has(superseded, patch->id))
			program_note_state(program, patch, PATCH_REMOVED);
	}
	patch_list_sweep(patches);
}

struct error *revert_and_apply(struct draft *draft, const struct id_list *superseded,
			       struct patch_list *fresh, const struct change_options *options,
			       struct commit_result *result)
{
	struct program *program = draft->program;
	CLEANUP(selection_free)
	struct selection selection = select_patches(superseded, &program->patches);
	uint32_t first = program->patches.last_id + 1;
	struct error *err = NULL;
	revert_announce(program, &selection);
	for (size_t i = 0; !err && i < fresh->count; i++)
		err = program_record(program, &fresh->items[i]);
	if (!err)
		err = draft_commit(draft, options, result);
	if (changed_nothing(err))
		revert_withdraw(program, &selection);
	if (!err || changed_nothing(err))
		note_outcome(program, first, superseded, !err);
	return err;
}
