/* code.replace and source.inputs. */
#include <strings.h>

#include "change/replace.h"
#include "compiler/includes.h"
#include "compiler/python_text.h"
#include "methods/baseline.h"
#include "methods/trials.h"
#include "methods/triton.h"
#include "methods/triton_source.h"
#include "methods/waiting.h"

struct error *handle_inputs(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };
	CLEANUP(words_free) struct words inputs = { 0 };
	json_t *list = json_array();
	call->result = json_pack("{so}", "inputs", list);
	TRY(param_flags(call, &flags));
	const char *path = param_string(call, "path"), *suffix = strrchr(path, '.');
	if (is_python(path))
		python_list_inputs(path, param_string(call, "folder"), &inputs);
	else
		includes_list(path, &flags.included, &flags.folders, &inputs);
	if (suffix && (!strcmp(suffix, ".ptx") || !strcmp(suffix, ".cubin"))) {
		autofree char *metadata = triton_metadata_path(path);
		words_add(&inputs, "%s", metadata);
	}
	for (size_t i = 0; i < inputs.count; i++)
		json_array_append_new(list, json_string(inputs.items[i]));
	return NULL;
}

static json_t *json_refusals(const struct project *project)
{
	json_t *list = json_array();
	for (size_t i = 0; i < project->refusal_count; i++)
		json_array_append_new(
			list,
			json_pack("{so so}", "name", json_printable(project->refusals[i].title),
				  "error", json_one_line(project->refusals[i].error->message)));
	return list;
}

struct replace_call {
	struct replace replace;
	const struct call *call;
	const struct source_comparison *comparison;
	struct triton_source python;
};

static void resolve_python(struct replace *replace)
{
	triton_source_resolve(&((struct replace_call *)replace)->python,
			      &replace->project.snapshot);
}

static struct error *add_python(struct replace *replace)
{
	return triton_source_add(&((struct replace_call *)replace)->python, &replace->project);
}

static struct error *check_inputs(struct replace *replace)
{
	const struct replace_call *own = (struct replace_call *)replace;
	if (!replace->add)
		TRY(triton_check_launches(own->call, &replace->project));
	return source_comparison_check_current(own->comparison, replace->changes.file);
}

static void replace_call_free(struct replace_call *own)
{
	replace_free(&own->replace);
	triton_source_free(&own->python);
}

static json_t *json_result(const struct replace_call *own)
{
	const struct project *project = &own->replace.project;
	const struct changes *changes = &own->replace.changes;
	const struct host_changes *host_changes = own->comparison->changes;
	const char *compiler = own->replace.add ? "triton" : changes->file->compiler;
	double compile_ms = own->python.compile_ms;
	for (size_t i = 0; i < changes->part_count; i++) {
		const struct build *part = changes->parts[i]->build;
		compiler = part->compile_ms > 0 ? part->compiler : compiler;
		compile_ms += part->compile_ms;
	}
	autofree char *in_host = host_changes ? host_changes_any(host_changes) : NULL;
	return json_pack("{ss sf si so so? so s[]}", "compiler", compiler, "compile_ms", compile_ms,
			 "suspensions", project->result.suspensions, "refused",
			 json_refusals(project), "host_change",
			 in_host ? json_printable(in_host) : NULL, "checks",
			 json_trials(own->replace.examination), "warnings");
}

static bool has_old_launch(const struct project *project)
{
	for (size_t i = 0; i < project->job_count; i++)
		if (shape_text_is_empty(&project->jobs[i].shape))
			return true;
	return !project->job_count;
}

struct error *call_replace_examined(struct call *call, struct examination *examination,
				    bool is_only_tried)
{
	CLEANUP(build_free) struct build build = { 0 };
	CLEANUP(source_comparison_free) struct source_comparison comparison = { 0 };
	const char *path = param_string(call, "path");
	if (param_string(call, "from") && !param_string(call, "kernel"))
		return error_new(
			ERR_INVALID_PARAMS,
			"--from needs the name of the kernel to replace; give it before the file");
	if (json_array_size(json_object_get(call->params, "set")) && !is_python(path))
		return error_new(
			ERR_INVALID_PARAMS,
			"--set is for a Triton kernel's .py file; give nvcc's -D after --");
	if (json_array_size(json_object_get(call->params, "flags")) && is_python(path))
		return error_new(ERR_INVALID_PARAMS,
				 "nvcc's flags mean nothing to Triton; use --set NAME=VALUE");
	TRY(param_flags(call, &build.flags));
	TRY(build_read(&build, path));
	TRY(call_open_request(call));
	CLEANUP(replace_call_free)
	struct replace_call own = {
		{ { &build, param_string(call, "kernel"), param_string(call, "from") },
		  project_for(&call->request),
		  param_bool(call, "keep_going"),
		  check_inputs,
		  .examination = examination,
		  .is_only_tried = is_only_tried },
		call,
		&comparison,
		{ call, &build },
	};
	struct project *project = &own.replace.project;
	if (is_python(path)) {
		own.replace.resolve = resolve_python;
		own.replace.add = add_python;
	} else {
		baseline_compare(call->target, &build, &comparison);
	}
	project->settings.doubts_launches = !param_bool(call, "same_launch");
	project->settings.host_changes =
		project->settings.doubts_launches ? comparison.changes : NULL;
	project->settings.baseline = comparison.baseline.path ? &comparison.baseline : NULL;
	project->settings.same_headers = comparison.same_headers;
	project->settings.strategy = param_strategy(call);
	project->settings.shape = member_shape(call->params);
	project->settings.waits = param_bool(call, "wait");
	TRY(change_replace(&call->request, &own.replace));
	call->result = json_result(&own);
	call_report_replacements(call, project);
	warn_of_trials(call->result, examination);
	if (comparison.lacks_baseline && project->settings.doubts_launches &&
	    has_old_launch(project))
		add_warning(call->result,
			    "the program goes on launching as it was built, and any change to the "
			    "host code in %s is not applied; cudaliv watch notices such changes",
			    path);
	return NULL;
}

static struct error *replace_loaded(struct call *call)
{
	CLEANUP(examination_free) struct examination check = examination_for_check();
	return call_replace_examined(call, call_checks(call) ? &check : NULL, false);
}

struct error *handle_replace(struct call *call)
{
	return call_replace(call, replace_loaded);
}
