/* code.replace and source.inputs. */
#include <libgen.h>

#include "compiler/includes.h"
#include "linker/changes.h"
#include "linker/inlined.h"
#include "linker/launch_code.h"
#include "methods/baseline.h"
#include "methods/database.h"
#include "methods/handlers.h"
#include "methods/triton.h"

struct error *param_flags(const struct call *call, struct flags *flags)
{
	CLEANUP(words_free) struct words given = { 0 };
	const char *path = param_string(call, "path"), *folder = param_string(call, "folder");
	autofree char *copy = xstrdup(path);
	TRY(check_absolute(path));
	TRY(check_absolute(folder ? folder : "/"));
	param_strings(call, "flags", &given);
	if (!param_bool(call, "no_database"))
		TRY(database_add_flags(path, flags));
	return flags_add(flags, &given, folder ? folder : dirname(copy));
}

struct error *handle_inputs(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };
	CLEANUP(words_free) struct words inputs = { 0 };
	json_t *list = json_array();
	call->result = json_pack("{so}", "inputs", list);
	TRY(param_flags(call, &flags));
	const char *path = param_string(call, "path"), *suffix = strrchr(path, '.');
	includes_list(path, &flags.folders, &inputs);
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

/* With the catalog of the last command, so that the debugger is not held while compilers run. */
static struct error *compile_ahead(const struct catalog *catalog, const char *name,
				   struct build *build, const struct words *inputs)
{
	struct subject subject;
	const struct product *product;
	if (!name)
		return changes_prepare(catalog, build, inputs);
	autofree struct error *unknown = subject_find(catalog, name, &subject);
	if (unknown)
		return NULL;
	struct variant variant = project_variant(&subject);
	return build_product(build, &variant, &product);
}

static struct error *add_named(const struct call *call, struct project *project,
			       struct build *build)
{
	const char *name = param_string(call, "kernel");
	struct subject subject;
	struct error *err = subject_find(&project->program->catalog, name, &subject);
	if (err && err->code == ERR_NO_KERNEL)
		return error_first(
			inlined_explain(project->program, name),
			error_prefix(
				err,
				"no device function has that name, unless it was inlined, and "));
	TRY(err);
	TRY(launch_code_check(project->host_changes, &subject));
	return project_add(project, &subject, build, param_string(call, "from"));
}

/* A refusal ends the call, unless the client wants the others and there are some. */
static struct error *check_refusals(const struct call *call, const struct project *project)
{
	autofree char *text = NULL;
	if (!project->refusal_count || (project->job_count && param_bool(call, "keep_going")))
		return NULL;
	for (size_t i = 0; i < project->refusal_count; i++)
		append_text(&text, "%s%s", i ? "\n" : "", project->refusals[i].error->message);
	return error_new(ERR_INCOMPATIBLE, "%s", text);
}

static json_t *json_refusals(const struct project *project)
{
	json_t *list = json_array();
	for (size_t i = 0; i < project->refusal_count; i++)
		json_array_append_new(
			list,
			json_pack("{so so}", "name", json_printable(project->refusals[i].title),
				  "error", json_printable(project->refusals[i].error->message)));
	return list;
}

/* Compiles and checks. The call's target is locked. */
static struct error *make_jobs(struct call *call, struct project *project, struct build *build)
{
	CLEANUP(words_free) struct words inputs = { 0 };
	const char *name = param_string(call, "kernel");
	if (!name)
		includes_list(build->path, &build->flags.folders, &inputs);
	TRY(compile_ahead(&project->program->catalog, name, build, &inputs));
	TRY(call_begin(call, &project->program));
	TRY(program_verify(project->program));
	TRY(name ? add_named(call, project, build) : changes_add(project, build, &inputs));
	TRY(check_refusals(call, project));
	TRY(triton_check_launches(call, project, build));
	return project_check(project);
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
	if (!param_bool(call, "same_launch"))
		project.host_changes = comparison.changes;
	TRY(make_jobs(call, &project, &build));
	TRY(source_comparison_check_current(&comparison, &build));
	struct change_options options = param_change_options(call);
	if (!param_bool(call, "dry_run"))
		TRY(project_install(&project, &options));
	autofree char *in_host = comparison.changes ? host_changes_any(comparison.changes) : NULL;
	call->result = json_pack("{ss sf si so so? s[]}", "compiler", build.compiler, "compile_ms",
				 build.compile_ms, "suspensions", project.result.suspensions,
				 "refused", json_refusals(&project), "host_change",
				 in_host ? json_printable(in_host) : NULL, "warnings");
	add_replacements(call->result, &project);
	if (comparison.lacks_baseline && !param_bool(call, "same_launch"))
		add_warning(call->result,
			    "the program goes on launching as it was built, and any change to the "
			    "host code in %s is not applied; cudaliv watch notices such changes",
			    path);
	return NULL;
}
