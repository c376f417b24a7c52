/* The last steps of a project, which need the lock and the running program again. */
#include <inttypes.h>

#include "engine/redirects.h"
#include "linker/redirect.h"
#include "linker/services.h"

/*
 * A job is stale if its kernel has gained or lost edits, since those decide whether the code as
 * loaded can serve as the new code.
 */
static struct error *check_job(const struct snapshot *snapshot, const struct job *job)
{
	const struct substitution *item = &job->substitution;
	TRY(snapshot_check(snapshot,
			   catalog_module(&snapshot->catalog, item->entry_jumps->site.module_id)));
	for (size_t i = 0; i < item->entry_jump_count; i++) {
		const struct function *function =
			catalog_at(&snapshot->catalog, item->entry_jumps[i].site.address);
		if (patch_list_has_edits(&snapshot->patches, function) !=
		    patch_list_has_edits(&snapshot->lock->program->patches, function))
			return lock_stale(snapshot->lock, ERR_MISMATCH, "kernel");
	}
	return NULL;
}

struct error *project_resume(struct project *project)
{
	TRY(lock_begin(project->snapshot.lock));
	project->snapshot.lock->is_stale = false;
	for (size_t i = 0; i < project->job_count; i++)
		TRY(check_job(&project->snapshot, &project->jobs[i]));
	return NULL;
}

struct error *project_check(struct project *project)
{
	struct backend *backend = project->snapshot.lock->program->backend;
	for (const struct job *job = project->jobs; job < project->jobs + project->job_count;
	     job++) {
		uint64_t limit = DEFAULT_STACK;
		if (!job->stack)
			continue;
		if (backend->ops->stack) {
			TRY(program_begin(project->snapshot.lock->program));
			TRY(backend->ops->stack(backend, job->payload->device, &limit));
		}
		if (!limit)
			return error_new(ERR_INCOMPATIBLE,
					 "the new code of %s needs %" PRIu64 " bytes of stack. "
					 "cudalive can ask only a GPU's primary context for its "
					 "limit, and the program uses another; use no more than "
					 "%" PRIu64 ", or restart the program with the new code",
					 job->title, job->stack, job->stack_provided);
		if (job->stack > limit)
			return needs_unmet(job->title, "bytes of stack", job->stack,
					   MAX(limit, job->stack_provided),
					   "use less, or restart the program with the new code or "
					   "a higher cudaLimitStackSize");
	}
	return NULL;
}

static void settle(struct job *job, const struct payload *payload, uint64_t base)
{
	struct substitution *item = &job->substitution;
	if (!job->redirect)
		item->allocation =
			(struct span){ item->allocation.start + base, item->allocation.end + base };
	for (size_t i = 0; !job->redirect && i < item->entry_jump_count; i++)
		if (item->entry_jumps[i].destination)
			item->entry_jumps[i].destination += base;
	for (size_t i = 0; i < job->new_variable_count; i++) {
		const struct new_variable *new_variable =
			&payload->new_variables[job->new_variables[i]];
		*APPEND(item->variables, item->variable_count) = (struct variable){
			xstrdup(new_variable->name),
			new_variable->place.value +
				(new_variable->place.kind == PLACE_PAYLOAD ? base : 0),
			new_variable->size
		};
	}
}

/* A redirect's part of a payload is its new variables, if it has any. */
static struct error *place(struct project *project, struct payload *payload, uint32_t timeout_ms,
			   struct filling *ret)
{
	struct program *program = project->snapshot.lock->program;
	struct job *end = project->jobs + project->job_count;
	bool differs = false, has_jumps = false;
	for (const struct job *job = project->jobs; job < end; job++) {
		bool own = job->payload == payload && substitution_differs(&job->substitution);
		differs |= own;
		has_jumps |= own && !job->redirect;
	}
	if (!differs)
		return NULL;
	autofree uint64_t *services = xcalloc(payload->services.count + 1, sizeof *services);
	for (size_t i = 0; i < payload->services.count; i++)
		TRY(service_find(&project->services, program, payload, payload->services.items[i],
				 &services[i]));
	if (payload->content.size)
		TRY(allocation_find(program, payload->device, payload->content.size, NULL, 0,
				    &ret->allocation));
	payload_finish(payload, ret->allocation.address, services);
	if (payload->content.size && !has_jumps) {
		TRY(program_begin(program));
		TRY(allocation_fill(program, &ret->allocation, payload->content.data, timeout_ms));
	}
	ret->content = payload->content.data;
	for (struct job *job = project->jobs; job < end; job++) {
		if (job->payload != payload)
			continue;
		settle(job, payload, ret->allocation.address);
		job->substitution.filling = ret;
	}
	return NULL;
}

static struct error *stage_all(struct project *project)
{
	for (struct job *job = project->jobs; job < project->jobs + project->job_count; job++) {
		const struct filling *filling = job->substitution.filling;
		if (!job->redirect || !substitution_differs(&job->substitution))
			continue;
		if (!project->has_staged)
			TRY(program_begin(project->snapshot.lock->program));
		TRY(redirect_stage(project, job, filling ? filling->allocation.address : 0));
	}
	return NULL;
}

struct error *project_rehearse(struct project *project)
{
	struct error *err = stage_all(project);
	if (project->has_staged)
		redirects_abandon(project->snapshot.lock->program);
	return err;
}

static struct error *install(struct project *project, const struct change_options *options)
{
	struct program *program = project->snapshot.lock->program;
	autofree struct substitution **items =
		xcalloc(project->job_count + 1, sizeof(struct substitution *));
	autofree struct filling *fillings = xcalloc(project->payload_count + 1, sizeof *fillings);
	struct substitutions list = { items, project->job_count };
	for (size_t i = 0; i < project->job_count; i++)
		items[i] = &project->jobs[i].substitution;
	for (size_t i = 0; i < project->payload_count; i++)
		TRY(place(project, project->payloads[i], options->timeout_ms, &fillings[i]));
	TRY(stage_all(project));
	TRY(program_begin(program));
	TRY(substitute(program, &list, options, &project->superseded, &project->result));
	struct function *lasting = catalog_at(&program->catalog, project->result.lasting);
	if (lasting)
		words_add(&project->warnings,
			  "%s keeps running, and takes up the new code at its next call; --now "
			  "skips the wait for its end",
			  function_demangled(lasting));
	return NULL;
}

struct error *project_install(struct project *project, const struct change_options *options)
{
	struct error *err = install(project, options);
	if (err && project->has_staged && error_exit_status(err->code) != EXIT_STATE_UNKNOWN)
		redirects_abandon(project->snapshot.lock->program);
	return err;
}
