/* Listing, reverting, exporting and applying patches. */
#include "backend/processes.h"
#include "base/file.h"
#include "change/apply.h"
#include "change/export.h"
#include "change/replace.h"
#include "methods/handlers.h"
#include "methods/patchfile.h"
#include "methods/waiting.h"
#include "proto/patch_file.h"

/* Whether this is a CUDA process that is not attached and has no journal. Needs no debugger. */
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
	warn_of_idle_waits(call, false);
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
	warn_of_rules(call->result, &result.commit);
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
	TRY(change_export(program, ids ? &chosen : NULL, &set));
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
	TRY(call_open_request(call));
	if (param_bool(call, "wait"))
		return call_apply_waiting(call, &set);
	TRY(check_needs_no_wait(&set));
	CLEANUP(project_free) struct project project = project_for(&call->request);
	struct edit_result result = { 0 };
	TRY(change_apply(&call->request, &set, &project, &result));
	call_report_edit(call, &result);
	call_report_replacements(call, &project);
	return NULL;
}
