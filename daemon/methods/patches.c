/* Listing, reverting, exporting and applying patches. */
#include "backend/processes.h"
#include "base/file.h"
#include "methods/handlers.h"
#include "methods/patchfile.h"
#include "proto/patch_file.h"

/* A CUDA process that is not attached and has no journal. Saying so needs no debugger. */
static bool is_untouched(pid_t pid)
{
	if (!pid || targets_has(pid) || journal_has_patches(pid))
		return false;
	CLEANUP(processes_free) struct process_list list = processes_find();
	for (size_t i = 0; i < list.count; i++)
		if (list.items[i].pid == pid)
			return true;
	return false;
}

struct error *handle_patches(struct call *call)
{
	struct program *program;
	json_t *list = json_array();
	call->result = json_pack("{so}", "patches", list);
	if (is_untouched((pid_t)param_int(call, "pid", 0)))
		return NULL;
	TRY(call_begin(call, &program));
	TRY(program_verify(program));
	for (size_t i = 0; i < program->patches.count; i++)
		json_array_append_new(list, json_patch(&program->patches.items[i]));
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
	TRY(call_begin_quickly(call, &program));
	struct change_options options = param_change_options(call);
	const struct id_list *which = ids ? &chosen : NULL;
	TRY(param_bool(call, "dry_run") ? revert_check(program, which)
					: revert_patches(program, which, &options, &result));
	call->result = json_pack("{so so s[]}", "reverted", json_ids(&result.reverted), "gone",
				 json_ids(&result.gone), "warnings");
	return NULL;
}

static void mark_saved(const struct patch_list *patches)
{
	for (struct patch *patch = patches->items; patch < patches->items + patches->count; patch++)
		patch->saved |= patch->exported;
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
		patch->exported = id_list_has(ids ? &chosen : NULL, patch->id);
	call->result = patchfile_write(&set);
	if (!param_bool(call, "tentative"))
		mark_saved(&program->patches);
	return NULL;
}

struct error *handle_mark_saved(struct call *call)
{
	TRY(call_lock(call));
	mark_saved(&call->target->program.patches);
	call->result = json_object();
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
	if (param_bool(call, "dry_run"))
		return call_unchanged(call, NULL);
	TRY(revisions_place(foreign->program, list.items, list.count));
	return call_apply_layouts(call, list.items, list.count);
}

static struct error *apply_changes(struct call *call, const struct patchset *set)
{
	CLEANUP(draft_free) struct draft draft = { 0 };
	TRY(call_begin(call, &draft.program));
	TRY(patchset_draft(set, &draft));
	for (size_t i = 0; i < draft.sheet_count; i++)
		if (draft.sheets[i]->foreign_count)
			return apply_with_annexes(call, &draft);
	return call_apply(call, &draft);
}

static struct error *add_entry(struct project *project, const struct patchset_entry *entry)
{
	const struct replacement *replacement = entry->replacement;
	CLEANUP(build_free) struct build build = { 0 };
	autofree struct function **copies = NULL;
	size_t count = 0;
	if (!is_cubin(&replacement->cubin))
		return error_new(ERR_BAD_FORMAT,
				 "the patch file's cubin for %s is damaged; export it again",
				 replacement->name);
	struct bytes cubin = bytes_copy(replacement->cubin.data, replacement->cubin.size);
	TRY(build_take(&build, replacement->source, &cubin));
	TRY(patchset_find(entry, project->program, &copies, &count));
	for (size_t i = 0; i < count; i++) {
		const struct cubin_callee *callee =
			cubin_callee_named(&copies[i]->elf, replacement->name);
		struct subject subject = { copies[i]->module,
					   callee ? callee->name : copies[i]->elf.name,
					   callee ? NULL : copies[i] };
		TRY(project_add(project, &subject, &build, replacement->from));
	}
	return NULL;
}

/* The replacements are a second transaction, so the first is taken back if that fails. */
static struct error *install_or_undo(struct call *call, struct project *project, uint32_t earlier)
{
	struct change_options options = param_change_options(call);
	struct error *err = project_install(project, &options);
	if (!err || !earlier || error_exit_status(err->code) == EXIT_STATE_UNKNOWN)
		return err;
	autofree struct error *stuck =
		revert_in_command(project->program, &(struct id_list){ &earlier, 1 }, &options);
	if (stuck)
		err->code = ERR_STATE_UNKNOWN;
	return stuck ? error_prefix(err,
				    "patch %u has the file's other changes, and stays: ", earlier)
		     : err;
}

static struct error *param_patchset(const struct call *call, struct patchset *ret)
{
	const char *path = param_string(call, "path");
	json_t *given = json_object_get(call->params, "patches");
	autojson json_t *file = NULL;
	autofree char *text = NULL;
	if (!path == !given)
		return error_new(ERR_INVALID_PARAMS,
				 "give either the patches or the path of a patch file");
	if (given)
		return patchfile_read(given, ret);
	TRY(check_absolute(path));
	TRY(file_read_text(path, LIMIT_FILE_BYTES, &text));
	TRY(patch_file_parse(text, path, &file));
	return patchfile_read(file, ret);
}

struct error *handle_apply(struct call *call)
{
	CLEANUP(patchset_free) struct patchset set = { 0 };
	TRY(param_patchset(call, &set));
	TRY(call_lock(call));
	CLEANUP(project_free) struct project project = call_project(call);
	/* Whoever made the file has passed the checks that can be overridden, or overridden them.
	 */
	project.force = true;
	TRY(call_begin(call, &project.program));
	for (size_t i = 0; i < set.count; i++)
		if (set.entries[i].replacement)
			TRY(add_entry(&project, &set.entries[i]));
	TRY(project_check(&project));
	TRY(apply_changes(call, &set));
	json_t *first = json_object_get(json_object_get(call->result, "patch"), "id");
	if (project.job_count && !param_bool(call, "dry_run"))
		TRY(install_or_undo(call, &project, (uint32_t)json_integer_value(first)));
	add_replacements(call->result, &project);
	return NULL;
}
