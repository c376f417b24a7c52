/* Listing, reverting, exporting and applying patches. */
#include "methods/handlers.h"
#include "methods/patchfile.h"

struct error *handle_patches(struct call *call)
{
	struct program *program;
	TRY(call_begin(call, &program));
	TRY(program_verify(program));
	json_t *list = json_array();
	for (size_t i = 0; i < program->patches.count; i++)
		json_array_append_new(list, json_patch(&program->patches.items[i]));
	call->result = json_pack("{so}", "patches", list);
	return NULL;
}

struct error *handle_revert(struct call *call)
{
	struct program *program;
	struct id_list chosen = param_ids(call);
	autofree uint32_t *ids = chosen.ids;
	if (!ids != param_bool(call, "all"))
		return error_new(
			ERR_INVALID_PARAMS,
			"give either the numbers of patches or --all; cudaliv patches lists them");
	CLEANUP(revert_result_free) struct revert_result result = { 0 };
	TRY(call_begin(call, &program));
	struct change_options options = param_change_options(call);
	TRY(revert_patches(program, ids ? &chosen : NULL, &options, &result));
	call->result = json_pack("{so so}", "reverted", json_ids(&result.reverted), "gone",
				 json_ids(&result.gone));
	return NULL;
}

struct error *handle_export(struct call *call)
{
	struct program *program;
	struct id_list chosen = param_ids(call);
	autofree uint32_t *ids = chosen.ids;
	CLEANUP(patchset_free) struct patchset set = { 0 };
	TRY(call_begin(call, &program));
	TRY(patchset_export(program, ids ? &chosen : NULL, &set));
	for (struct patch *patch = program->patches.items;
	     patch < program->patches.items + program->patches.count; patch++)
		patch->saved |= id_list_has(ids ? &chosen : NULL, patch->id);
	call->result = patchfile_write(&set);
	return NULL;
}

/* Gives the draft's foreign annexes room in this target. That ends the command, and so the draft.
 */
static struct error *apply_with_annexes(struct call *call, const struct draft *foreign)
{
	CLEANUP(revisions_free) struct revisions list = { 0 };
	for (size_t i = 0; i < foreign->sheet_count; i++)
		TRY(revision_open(foreign->program, foreign->sheets[i]->function,
				  APPEND(list.items, list.count)));
	call_end(call);
	for (size_t i = 0; i < list.count; i++) {
		const struct sheet *sheet = foreign->sheets[i];
		TRY(revision_read(&list.items[i]));
		TRY(revision_import(&list.items[i], sheet->wanted, sheet->foreign,
				    sheet->foreign_count));
	}
	TRY(revisions_place(foreign->program, list.items, list.count));
	return call_apply_layouts(call, list.items, list.count);
}

struct error *handle_apply(struct call *call)
{
	CLEANUP(patchset_free) struct patchset set = { 0 };
	CLEANUP(draft_free) struct draft draft = { 0 };
	TRY(patchfile_read(json_object_get(call->params, "patches"), &set));
	TRY(call_begin(call, &draft.program));
	TRY(patchset_draft(&set, &draft));
	for (size_t i = 0; i < draft.sheet_count; i++)
		if (draft.sheets[i]->foreign_count)
			return apply_with_annexes(call, &draft);
	return call_apply(call, &draft);
}
