/* code.replace and source.inputs. */
#include <strings.h>

#include "change/replace.h"
#include "compiler/includes.h"
#include "methods/baseline.h"
#include "methods/handlers.h"
#include "methods/triton.h"
#include "proto/fields.h"

struct error *handle_inputs(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };
	CLEANUP(words_free) struct words inputs = { 0 };
	json_t *list = json_array();
	call->result = json_pack("{so}", "inputs", list);
	TRY(param_flags(call, &flags));
	const char *path = param_string(call, "path"), *suffix = strrchr(path, '.');
	includes_list(path, &flags.included, &flags.folders, &inputs);
	if (suffix && (!strcmp(suffix, ".ptx") || !strcmp(suffix, ".cubin"))) {
		autofree char *metadata = triton_metadata_path(path);
		words_add(&inputs, "%s", metadata);
	}
	for (size_t i = 0; i < inputs.count; i++)
		json_array_append_new(list, json_string(inputs.items[i]));
	return NULL;
}

void call_report_replacements(struct call *call, const struct project *project)
{
	json_t *result = call->result;
	json_t *list = json_array();
	for (const struct job *job = project->jobs; job < project->jobs + project->job_count; job++)
		json_array_append_new(
			list,
			json_pack("{so sb sI si si so? ss so?}", "name", json_printable(job->title),
				  "differs", substitution_differs(&job->substitution), "size",
				  (json_int_t)job->size, "registers", job->registers,
				  "registers_provided", job->registers_provided, "patch",
				  job->substitution.patch ? json_integer(job->substitution.patch)
							  : NULL,
				  "strategy",
				  strategy_names[job->redirect ? STRATEGY_REDIRECT
							       : STRATEGY_ENTRY_JUMP],
				  "shape", json_shape(&job->shape)));
	json_object_set_new(result, "replacements", list);
	json_object_set_new(result, "superseded", json_ids(&project->superseded));
	for (size_t i = 0; i < project->warnings.count; i++)
		add_warning(result, "%s", project->warnings.items[i]);
	warn_of_rules(result, &project->result);
	if (call->outcome)
		outcome_add_project(call->outcome, project);
}

/* A refusal is printed as one line, so the items of a list in it are joined. */
static json_t *json_one_line(const char *message)
{
	autofree char *text = xstrdup(message);
	for (char *end = text; (end = strchr(end, '\n'));)
		*end = end > text && end[-1] == ':' ? ' ' : ';';
	return json_printable(text);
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
};

static struct error *check_inputs(struct replace *replace)
{
	const struct replace_call *own = (struct replace_call *)replace;
	TRY(triton_check_launches(own->call, &replace->project));
	return source_comparison_check_current(own->comparison, replace->changes.file);
}

static void replace_call_free(struct replace_call *own)
{
	replace_free(&own->replace);
}

static json_t *json_result(const struct project *project, const struct changes *changes,
			   const struct host_changes *host_changes)
{
	const char *compiler = changes->file->compiler;
	double compile_ms = 0;
	for (size_t i = 0; i < changes->part_count; i++) {
		const struct build *part = changes->parts[i]->build;
		compiler = part->compile_ms > 0 ? part->compiler : compiler;
		compile_ms += part->compile_ms;
	}
	autofree char *in_host = host_changes ? host_changes_any(host_changes) : NULL;
	return json_pack("{ss sf si so so? s[]}", "compiler", compiler, "compile_ms", compile_ms,
			 "suspensions", project->result.suspensions, "refused",
			 json_refusals(project), "host_change",
			 in_host ? json_printable(in_host) : NULL, "warnings");
}

static enum strategy_choice param_strategy(const struct call *call)
{
	const char *name = param_string(call, "strategy");
	enum strategy_choice choice = CHOOSE_ENTRY_JUMP;
	while (choice && (!name || strcasecmp(name, strategy_choice_names[choice]) != 0))
		choice--;
	return choice;
}

static bool has_old_launch(const struct project *project)
{
	for (size_t i = 0; i < project->job_count; i++)
		if (shape_text_is_empty(&project->jobs[i].shape))
			return true;
	return !project->job_count;
}

struct error *handle_replace(struct call *call)
{
	CLEANUP(build_free) struct build build = { 0 };
	CLEANUP(source_comparison_free) struct source_comparison comparison = { 0 };
	const char *path = param_string(call, "path");
	if (param_string(call, "from") && !param_string(call, "kernel"))
		return error_new(ERR_INVALID_PARAMS,
				 "--from goes with the name of what it replaces");
	TRY(param_flags(call, &build.flags));
	TRY(build_read(&build, path));
	TRY(call_open_request(call));
	CLEANUP(replace_call_free)
	struct replace_call own = {
		{ { &build, param_string(call, "kernel"), param_string(call, "from") },
		  project_for(&call->request),
		  param_bool(call, "keep_going"),
		  check_inputs },
		call,
		&comparison,
	};
	struct project *project = &own.replace.project;
	baseline_compare(call->target, &build, &comparison);
	project->settings.doubts_launches = !param_bool(call, "same_launch");
	project->settings.host_changes =
		project->settings.doubts_launches ? comparison.changes : NULL;
	project->settings.baseline = comparison.baseline.path ? &comparison.baseline : NULL;
	project->settings.same_headers = comparison.same_headers;
	project->settings.strategy = param_strategy(call);
	project->settings.shape = member_shape(call->params);
	TRY(change_replace(&call->request, &own.replace));
	call->result = json_result(project, &own.replace.changes, comparison.changes);
	call_report_replacements(call, project);
	if (comparison.lacks_baseline && project->settings.doubts_launches &&
	    has_old_launch(project))
		add_warning(call->result,
			    "the program goes on launching as it was built, and any change to the "
			    "host code in %s is not applied; cudaliv watch notices such changes",
			    path);
	return NULL;
}
