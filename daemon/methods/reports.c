/* The results of changes, which several methods give. */
#include "methods/handlers.h"

void report_unchanged(struct call *call)
{
	call->result = json_pack("{sn sb si s[]}", "patch", "flushed", false, "suspensions", 0,
				 "warnings");
}

void report_commit(struct call *call, const struct change_options *options,
		   const struct patch *patch, const struct commit_result *done)
{
	call->result =
		json_pack("{so? sb si s[]}", "patch", patch ? json_patch(patch) : NULL, "flushed",
			  done->flushed, "suspensions", done->suspensions, "warnings");
	if (!done->flushed)
		add_warning(call->result, "not flushed: the old code may run until cudaliv flush, "
					  "the next write or the detach");
	else if (param_bool(call, "no_flush") && !target_is_file(call->target))
		add_warning(call->result, "flushed anyway: %s",
			    options->no_flush
				    ? "several instructions are written with the GPU suspended, "
				      "unless --now is given"
				    : "without attach --hold, the GPU is suspended for the write");
	if (call->outcome && patch)
		*APPEND(call->outcome->made.ids, call->outcome->made.count) = patch->id;
}

void call_report_edit(struct call *call, const struct edit_result *result)
{
	if (call->request.dry_run)
		report_unchanged(call);
	else
		report_commit(call, &call->request.options,
			      patch_list_find(&call->target->program.patches, result->patch),
			      &result->commit);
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
	json_object_set_new(result, "waiting", json_array());
	json_object_set_new(result, "superseded", json_ids(&project->superseded));
	for (size_t i = 0; i < project->warnings.count; i++)
		add_warning(result, "%s", project->warnings.items[i]);
	warn_of_rules(result, &project->result);
	if (call->outcome)
		outcome_add_project(call->outcome, project);
}
