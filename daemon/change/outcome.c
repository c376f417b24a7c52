#include "change/outcome.h"

void outcome_free(struct outcome *outcome)
{
	id_list_free(&outcome->made);
	id_list_free(&outcome->superseded);
}

void outcome_add_project(struct outcome *outcome, const struct project *project)
{
	for (const struct job *job = project->jobs; job < project->jobs + project->job_count; job++)
		if (job->substitution.patch)
			*APPEND(outcome->made.ids, outcome->made.count) = job->substitution.patch;
	id_list_add_all(&outcome->superseded, &project->superseded);
}
