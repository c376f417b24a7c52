#include "methods/waiting.h"

#include <strings.h>

#include "backend/arrivals.h"
#include "change/replace.h"
#include "change/wait.h"
#include "change/waiter.h"
#include "compiler/python_text.h"
#include "linker/preview.h"
#include "methods/trials.h"

void warn_of_idle_waits(struct call *call, bool detaches)
{
	struct target *target = call->target;
	if (!waits_count(&target->program.patches))
		return;
	if (!json_object_get(call->result, "warnings"))
		json_object_set_new(call->result, "warnings", json_array());
	if (detaches) {
		add_warning(call->result,
			    "waiting patches do not bind while process %d is detached; they go on "
			    "waiting at the next attach",
			    target->pid);
		return;
	}
	waiter_tend(target);
	if (target->waiter.error)
		add_warning(call->result, "waiting patches do not bind: %s",
			    target->waiter.error->message);
	else if (!target->waiter.runs)
		add_warning(call->result,
			    "waiting patches do not bind without the agent; run cudaliv attach %d "
			    "--route agent",
			    target->pid);
}

static struct error *check_agent(const struct call *call)
{
	if (target_is_file(call->target))
		return error_new(ERR_NOT_RUNNING,
				 "%s is a file, so no kernel loads later; leave --wait out",
				 call->target->command);
	autofree struct error *err = waiting_check_agent(&call->request);
	if (!err || err->code != ERR_NO_FAST_ROUTE)
		return TAKE(err);
	return error_new(ERR_NO_FAST_ROUTE,
			 "--wait needs the agent, which holds a kernel's first launch, but %s; see "
			 "cudaliv attach %d --route agent, or make the change after that launch",
			 call->no_agent ? call->no_agent->message : err->message,
			 call->target->pid);
}

static void report_waiting(struct call *call, const struct waiting *waiting)
{
	const struct outcome *own = &waiting->outcome;
	json_t *list = json_object_get(call->result, "waiting");
	for (size_t i = 0; i < own->made.count; i++)
		json_array_append_new(list,
				      json_patch(patch_list_find(&call->target->program.patches,
								 own->made.ids[i])));
	autojson json_t *superseded = json_ids(&own->superseded);
	json_array_extend(json_object_get(call->result, "superseded"), superseded);
	if (call->outcome) {
		id_list_add_all(&call->outcome->made, &own->made);
		id_list_add_all(&call->outcome->superseded, &own->superseded);
	}
}

struct error *check_needs_no_wait(const struct patchset *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (entry_is_by_name(&set->entries[i]))
			return error_new(ERR_BAD_FORMAT,
					 "the patch for %s was exported while it waited, and knows "
					 "only that name; apply the file with --wait",
					 set->entries[i].name);
	return NULL;
}

struct error *call_apply_waiting(struct call *call, const struct patchset *set)
{
	CLEANUP(project_free) struct project project = project_for(&call->request);
	CLEANUP(waiting_free) struct waiting waiting = { 0 };
	struct edit_result result = { 0 };
	TRY(check_agent(call));
	TRY(change_apply_waiting(&call->request, set, &project, &result, &waiting));
	call_report_edit(call, &result);
	call_report_replacements(call, &project);
	report_waiting(call, &waiting);
	return NULL;
}

/* A file of new code, for kernels that may not be loaded. */
struct early {
	struct build build;
	struct project project;
	struct preview preview;
};

static void early_free(struct early *early)
{
	preview_free(&early->preview);
	project_free(&early->project);
	build_free(&early->build);
}

static struct error *find_arch(struct request *request, const struct catalog *catalog,
			       uint32_t *ret)
{
	for (size_t i = 0; i < catalog->module_count; i++)
		*ret = MAX(*ret, catalog->modules[i]->arch);
	program_end(request->lock.program);
	return *ret ? NULL : live_arch(request->target->live, ret);
}

static struct error *look_ahead(struct call *call, struct early *ret)
{
	struct request *request = &call->request;
	struct project_settings *settings = &ret->project.settings;
	ret->project = project_for(request);
	ret->preview = (struct preview){ &ret->project, &ret->build, param_string(call, "kernel"),
					 param_string(call, "from"),
					 .is_for_waiting = param_bool(call, "wait") };
	settings->doubts_launches = !param_bool(call, "same_launch");
	settings->strategy = param_strategy(call);
	settings->shape = member_shape(call->params);
	lock_release(&request->lock);
	TRY(param_flags(call, &ret->build.flags));
	TRY(build_read(&ret->build, param_string(call, "path")));
	TRY(lock_begin(&request->lock));
	snapshot_add_all(&ret->project.snapshot);
	TRY(find_arch(request, &ret->project.snapshot.catalog, &ret->preview.arch));
	lock_release(&request->lock);
	return preview_make(&ret->preview);
}

/*
 * Adds the preview of unloaded kernels to the result for the loaded kernels, which is created if
 * there is none. Only a dry run lists the preview's jobs.
 */
static void report_early(struct call *call, struct early *early)
{
	const struct project *project = &early->project;
	json_t *text;
	if (!call->result)
		call->result = json_pack("{s[] s[] s[] ss sf si s[] sn s[] s[]}", "replacements",
					 "waiting", "superseded", "compiler", early->build.compiler,
					 "compile_ms", early->build.compile_ms, "suspensions", 0,
					 "refused", "host_change", "checks", "warnings");
	if (!json_array_size(json_object_get(call->result, "replacements")) && call_checks(call))
		for (size_t i = 0; i < project->job_count; i++)
			json_array_append_new(
				json_object_get(call->result, "checks"),
				json_unchecked(project->jobs[i].title, "it is not loaded yet"));
	struct call own = { .result = json_pack("{s[]}", "warnings") };
	call_report_replacements(&own, project);
	if (call->request.dry_run)
		json_array_extend(json_object_get(call->result, "replacements"),
				  json_object_get(own.result, "replacements"));
	json_t *warnings = json_object_get(call->result, "warnings");
	for (size_t i = 0; (text = json_array_get(json_object_get(own.result, "warnings"), i));
	     i++) {
		size_t known = 0;
		while (known < json_array_size(warnings) &&
		       !json_equal(json_array_get(warnings, known), text))
			known++;
		if (known == json_array_size(warnings))
			json_array_append(warnings, text);
	}
	json_decref(own.result);
}

static struct id_list list_made(json_t *result)
{
	struct id_list made = { 0 };
	json_t *list = json_object_get(result, "replacements");
	for (size_t i = 0; i < json_array_size(list); i++) {
		json_t *id = json_object_get(json_array_get(list, i), "patch");
		if (json_is_integer(id))
			*APPEND(made.ids, made.count) = (uint32_t)json_integer_value(id);
	}
	return made;
}

static struct error *check_can_wait(const struct call *call)
{
	const char *name = param_string(call, "kernel");
	if (is_python(param_string(call, "path")))
		return error_new(
			ERR_INCOMPATIBLE,
			"a Triton kernel is compiled for a variant that is loaded, so its "
			".py cannot wait; replace it in a process that runs it, export that "
			"patch, and give the file to cudaliv apply --wait");
	if (name ? !*name || !strncasecmp(name, "0x", 2) : param_string(call, "from") != NULL)
		return error_new(ERR_INVALID_PARAMS,
				 "with --wait, give the name of the kernel that is to be replaced");
	return NULL;
}

static struct error *replace_waiting(struct call *call,
				     struct error *(*replace_loaded)(struct call *))
{
	CLEANUP(early_free) struct early early = { 0 };
	CLEANUP(waiting_free) struct waiting waiting = { 0 };
	bool is_named = param_string(call, "kernel"), any_loaded;
	TRY(check_can_wait(call));
	TRY(call_open_request(call));
	TRY(check_agent(call));
	TRY(look_ahead(call, &early));
	TRY(waiting_add(&waiting, &early.preview.set));
	TRY(waiting_meet_loaded(&call->request, &waiting, &any_loaded));
	autofree struct error *err = any_loaded || !is_named ? replace_loaded(call) : NULL;
	if (err && (is_named || err->code != ERR_NO_KERNEL || !early.project.job_count))
		return TAKE(err);
	CLEANUP(id_list_free) struct id_list made = list_made(call->result);
	if (!call->request.dry_run)
		TRY(waiting_commit(&call->request, &waiting, &made));
	report_early(call, &early);
	report_waiting(call, &waiting);
	return NULL;
}

/*
 * Makes a dry run for kernels that are not loaded. Consumes `refusal`, the error for the loaded
 * kernels, and returns it unless the file has an unloaded kernel.
 */
static struct error *rehearse_early(struct call *call, struct error *refusal)
{
	CLEANUP(early_free) struct early early = { 0 };
	autofree struct error *err = look_ahead(call, &early);
	bool is_unknown = err && !early.preview.is_listed &&
			  (err->code == ERR_NO_KERNEL || err->code == ERR_NOT_LOADED);
	if (is_unknown || (!err && !early.project.job_count))
		return refusal;
	free(refusal);
	if (!err)
		report_early(call, &early);
	return TAKE(err);
}

struct error *call_replace(struct call *call, struct error *(*replace_loaded)(struct call *))
{
	if (param_bool(call, "wait"))
		return replace_waiting(call, replace_loaded);
	struct error *err = replace_loaded(call);
	/* A group's dry run must predict its real change, so it accepts no unloaded kernel. */
	if (!err || (err->code != ERR_NOT_LOADED && err->code != ERR_NO_KERNEL) ||
	    !call->request.dry_run || call->is_in_group || target_is_file(call->target) ||
	    is_python(param_string(call, "path")))
		return err;
	return rehearse_early(call, err);
}
