#include "change/replace.h"

struct project project_for(struct request *request)
{
	const struct target *target = request->target;
	return (struct project){ { &request->lock },
				 { { target_is_file(target) ? 0 : target->pid, target->command },
				   request->force } };
}

void replace_free(struct replace *replace)
{
	changes_free(&replace->changes);
	project_free(&replace->project);
}

/*
 * A refusal fails the request, unless some replacements remain and either all refusals are minor or
 * the client has asked to keep going.
 */
static struct error *check_refusals(const struct project *project, bool keep_going)
{
	autofree char *text = NULL;
	bool minor = true;
	for (size_t i = 0; i < project->refusal_count; i++)
		minor &= project->refusals[i].is_minor;
	if (!project->refusal_count || (project->job_count && (minor || keep_going)))
		return NULL;
	for (size_t i = 0; i < project->refusal_count; i++)
		append_text(&text, "%s%s", i ? "\n" : "", project->refusals[i].error->message);
	return error_new(project->refusals->error->code, "%s", text);
}

/*
 * Compiles against the catalog that the last command left, which needs no debugger. With the slow
 * compiling done first, one hold of the debugger can last from resolving to the commit.
 */
static struct error *compile_ahead(struct request *request, struct changes *changes)
{
	CLEANUP(snapshot_free) struct snapshot last = { &request->lock };
	snapshot_add_all(&last);
	lock_release(&request->lock);
	return changes_prepare(changes, &last.catalog);
}

static bool is_held_back(const struct replace *replace)
{
	const struct examination *examination = replace->examination;
	return replace->is_only_tried || (examination && !examination->is_check &&
					  examination_verdict(examination) >= VERDICT_DIFFERENT);
}

static struct error *try_replace(struct request *request, struct replace *replace)
{
	struct project *project = &replace->project;
	project_reset(project);
	TRY(lock_begin(&request->lock));
	TRY(program_verify(request->lock.program));
	snapshot_add_all(&project->snapshot);
	if (replace->resolve)
		replace->resolve(replace);
	else
		changes_resolve(&replace->changes, &project->snapshot);
	lock_release(&request->lock);

	TRY(replace->add ? replace->add(replace) : changes_add(&replace->changes, project));
	TRY(check_refusals(project, replace->keep_going));

	TRY(project_resume(project));
	TRY(replace->check(replace));
	TRY(project_check(project));
	if (replace->examination)
		TRY(examine_project(request, project, replace->examination));
	if (is_held_back(replace))
		return NULL;
	return request->dry_run ? project_rehearse(project)
				: project_install(project, &request->options);
}

struct error *change_replace(struct request *request, struct replace *replace)
{
	struct error *err;
	if (!replace->add)
		TRY(compile_ahead(request, &replace->changes));
	do
		err = try_replace(request, replace);
	while (project_should_retry(&replace->project, &err));
	return err;
}
