#include "engine/substitute.h"

#include <time.h>

#include "engine/encode.h"

void substitution_free(struct substitution *item)
{
	replacement_destroy(item->replacement);
	for (size_t i = 0; i < item->door_count; i++)
		free(item->doors[i].site.name);
	free(item->doors);
}

bool substitution_differs(const struct substitution *item)
{
	for (size_t i = 0; i < item->door_count; i++)
		if (item->doors[i].destination)
			return true;
	return false;
}

static bool supersedes(const struct substitution *item, const struct patch *patch)
{
	if (!patch->replacement || patch_is_gone(patch))
		return false;
	for (const struct door *door = item->doors; door < item->doors + item->door_count; door++)
		for (const struct range *range = patch->ranges;
		     range < patch->ranges + patch->range_count; range++)
			if (range->site.address == door->site.address &&
			    (!range->offset || range->offset == door->offset ||
			     strcmp(patch->replacement->name, item->replacement->name) == 0))
				return true;
	return false;
}

static struct error *open_door(struct draft *draft, const struct door *door, struct patch *patch)
{
	struct function *function = catalog_at(&draft->program->catalog, door->site.address);
	struct sheet *sheet;
	if (!site_is(&door->site, function) || function->module->info.id != door->site.module_id)
		return error_new(
			ERR_MODULE_GONE,
			"the module was unloaded while its new code was being made; try again");
	TRY(draft_sheet(draft, function, &sheet));
	word_t jump = encode_jump(function->module->arch, door->destination);
	*APPEND(patch->ranges, patch->range_count) = (struct range){
		site_of(function),
		door->offset,
		sizeof jump,
		xmemdup(sheet->wanted + door->offset, sizeof jump),
		xmemdup(&jump, sizeof jump),
	};
	memcpy(sheet->wanted + door->offset, &jump, sizeof jump);
	return NULL;
}

static struct error *draft_patches(struct draft *draft, struct substitutions *list,
				   struct patch_list *fresh)
{
	for (size_t n = 0; n < list->count; n++) {
		struct substitution *item = list->items[n];
		if (!substitution_differs(item))
			continue;
		struct patch *patch = APPEND(fresh->items, fresh->count);
		*patch = (struct patch){ .time = time(NULL),
					 .replacement = TAKE(item->replacement) };
		for (size_t i = 0; i < item->door_count; i++)
			if (item->doors[i].destination)
				TRY(open_door(draft, &item->doors[i], patch));
		draft_wait_for_launches(draft, patch->replacement);
	}
	return NULL;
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

struct error *substitute(struct program *program, struct substitutions *list,
			 const struct change_options *options, struct id_list *superseded,
			 struct commit_result *result)
{
	struct patch_list *patches = &program->patches;
	CLEANUP(draft_free)
	struct draft draft = { .program = program, .room = list->room, .content = list->content };
	CLEANUP(patch_list_free) struct patch_list fresh = { 0 };
	TRY(program_verify(program));
	for (size_t p = 0; p < patches->count; p++)
		for (size_t i = 0; i < list->count; i++)
			if (supersedes(list->items[i], &patches->items[p]) &&
			    !id_list_has(superseded, patches->items[p].id))
				*APPEND(superseded->ids, superseded->count) = patches->items[p].id;
	TRY(revert_draft(&draft, superseded));
	TRY(draft_patches(&draft, list, &fresh));
	uint32_t first = patches->last_id + 1;
	struct error *err = revert_announce(program, superseded);
	for (size_t i = 0, recorded = 0; !err && i < list->count; i++) {
		if (!substitution_differs(list->items[i]))
			continue;
		err = program_record(program, &fresh.items[recorded++]);
		list->items[i]->patch = patches->last_id;
	}
	if (!err && draft.sheet_count)
		err = draft_commit(&draft, options, result);
	/* Where the outcome is unknown, the next command settles it by reading the code. */
	if (!err || error_exit_status(err->code) != EXIT_STATE_UNKNOWN)
		note_outcome(program, first, superseded, !err);
	return err;
}
