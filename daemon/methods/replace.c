/* code.replace and source.inputs. */
#include "compiler/includes.h"
#include "linker/changes.h"
#include "methods/baseline.h"
#include "methods/handlers.h"
#include "methods/triton.h"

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

struct project call_project(const struct call *call)
{
	struct target *target = call->target;
	return (struct project){ &target->program,
				 { target_is_file(target) ? 0 : target->pid, target->command },
				 param_bool(call, "force") };
}

void add_replacements(json_t *result, const struct project *project)
{
	json_t *list = json_array();
	for (const struct job *job = project->jobs; job < project->jobs + project->job_count; job++)
		json_array_append_new(
			list,
			json_pack("{so sb sI si si so?}", "name", json_printable(job->title),
				  "differs", substitution_differs(&job->substitution), "size",
				  (json_int_t)job->size, "registers", job->registers,
				  "registers_provided", job->registers_provided, "patch",
				  job->substitution.patch ? json_integer(job->substitution.patch)
							  : NULL));
	json_object_set_new(result, "replacements", list);
	json_object_set_new(result, "superseded", json_ids(&project->superseded));
	for (size_t i = 0; i < project->warnings.count; i++)
		add_warning(result, "%s", project->warnings.items[i]);
}

/* A refusal ends the call, unless there are jobs and either it is minor or the client wants them.
 */
static struct error *check_refusals(const struct call *call, const struct project *project)
{
	autofree char *text = NULL;
	bool minor = true;
	for (size_t i = 0; i < project->refusal_count; i++)
		minor &= project->refusals[i].is_minor;
	if (!project->refusal_count ||
	    (project->job_count && (minor || param_bool(call, "keep_going"))))
		return NULL;
	for (size_t i = 0; i < project->refusal_count; i++)
		append_text(&text, "%s%s", i ? "\n" : "", project->refusals[i].error->message);
	return error_new(project->refusals->error->code, "%s", text);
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

/* Compiles and checks. The call's target is locked. */
static struct error *make_jobs(struct call *call, struct project *project, struct changes *changes)
{
	/* With the catalog of the last command, so that the debugger is not held while compilers
	 * run. */
	TRY(changes_prepare(changes, &project->program->catalog));
	TRY(call_begin(call, &project->program));
	TRY(program_verify(project->program));
	TRY(changes_add(changes, project));
	TRY(check_refusals(call, project));
	TRY(triton_check_launches(call, project));
	return project_check(project);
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
	json_t *result = json_pack("{ss sf si so so? s[]}", "compiler", compiler, "compile_ms",
				   compile_ms, "suspensions", project->result.suspensions,
				   "refused", json_refusals(project), "host_change",
				   in_host ? json_printable(in_host) : NULL, "warnings");
	add_replacements(result, project);
	return result;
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
	TRY(call_lock(call));
	CLEANUP(project_free) struct project project = call_project(call);
	baseline_compare(call->target, &build, &comparison);
	project.doubts_launches = !param_bool(call, "same_launch");
	project.host_changes = project.doubts_launches ? comparison.changes : NULL;
	project.baseline = comparison.baseline.path ? &comparison.baseline : NULL;
	project.same_headers = comparison.same_headers;
	CLEANUP(changes_free)
	struct changes changes = { &build, param_string(call, "kernel"),
				   param_string(call, "from") };
	TRY(make_jobs(call, &project, &changes));
	TRY(source_comparison_check_current(&comparison, &build));
	struct change_options options = param_change_options(call);
	if (!param_bool(call, "dry_run"))
		TRY(project_install(&project, &options));
	call->result = json_result(&project, &changes, comparison.changes);
	if (comparison.lacks_baseline && project.doubts_launches)
		add_warning(call->result,
			    "the program goes on launching as it was built, and any change to the "
			    "host code in %s is not applied; cudaliv watch notices such changes",
			    path);
	return NULL;
}
