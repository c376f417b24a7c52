#include "change/examine.h"

#include "backend/captures.h"
#include "base/cancel.h"
#include "compiler/launch_condition.h"
#include "linker/redirect.h"
#include "linker/reshape.h"
#include "trial/trust.h"

/* These limits keep the check of replace and watch from delaying a change for long. */
enum { CHECK_WAIT_MS = 1000, IDLE_WAIT_MS = 100, CHECK_TIMING_MS = 10, MOST_KERNELS = 16 };
#define MOST_CHECKED_BYTES (UINT64_C(1) << 30)

struct examiner {
	struct request *request;
	struct project *project;
	struct examination *examination;
	bool has_waited;       /* a wait for a launch has already timed out */
	struct error *failure; /* the first error that left a kernel unchecked */
};

struct examination examination_for_check(void)
{
	return (struct examination){ { .timing_ms = CHECK_TIMING_MS },
				     true,
				     .timeout_ms = CHECK_WAIT_MS };
}

static void drop_trials(struct examination *examination)
{
	while (examination->count)
		trial_free(&examination->trials[--examination->count]);
}

void examination_free(struct examination *examination)
{
	drop_trials(examination);
	free(examination->trials);
	words_free(&examination->settings.types);
}

enum verdict examination_verdict(const struct examination *examination)
{
	enum verdict verdict = VERDICT_UNCHECKED;
	for (size_t i = 0; i < examination->count; i++)
		verdict = MAX(verdict, examination->trials[i].verdict);
	return verdict;
}

/* Opens the kernel to run. A new device function runs in the new cubin's version of its kernel. */
static struct error *open_candidate(const struct job *job, const struct function *kernel,
				    struct opened_kernel *ret)
{
	const struct replacement *replacement = job->substitution.replacement;
	autofree struct error *err = kernel_of_cubin(
		&replacement->cubin, job->product ? replacement->from : kernel->elf.name, ret);
	if (err)
		return error_new(
			ERR_INCOMPATIBLE,
			"%s is compiled without the kernel that calls it; replace the kernel, "
			"from a file that defines both",
			job->title);
	CLEANUP(reach_free) struct reach reach = reach_of(&ret->object, ret->section);
	for (size_t i = 0; i < reach.count; i++)
		if (is_stand_in(&ret->object.sections[reach.sections[i]]))
			return error_new(ERR_INCOMPATIBLE,
					 "it calls a function that the file only declares");
	return NULL;
}

static struct error *learn_signature(struct project *project, const struct job *job,
				     struct function *kernel, const struct opened_kernel *new,
				     struct signature *ret)
{
	struct reshape reshape = { .build = job->build,
				   .baseline = project->settings.baseline,
				   .object = &new->object,
				   .from = job->product ? job->substitution.replacement->from
							: kernel->elf.name,
				   .kernel = kernel };
	TRY(project_resident_module(project, kernel->module, &reshape.resident_module));
	*ret = reshape_old_signature(&reshape, job->shape.parts[PART_ARGS]);
	for (size_t i = 0; i < MIN(ret->count, job->told.count); i++) {
		free(ret->items[i].name);
		ret->items[i].name = xstrdup(job->told.items[i].name);
		ret->items[i].element = job->told.items[i].element;
	}
	return NULL;
}

static struct error *find_replay(struct examiner *examiner, const struct function *kernel,
				 const struct signature *signature, struct replay **ret)
{
	const struct examination *examination = examiner->examination;
	if ((*ret = examination->replay))
		return NULL;
	bool is_idle = !kernel->launches && examiner->has_waited;
	struct taking taking = { &examiner->request->lock,
				 examiner->request->target->live,
				 kernel->elf.address,
				 .timeout_ms = is_idle ? IDLE_WAIT_MS : examination->timeout_ms,
				 .most_bytes = examination->is_check ? MOST_CHECKED_BYTES
								     : MOST_CAPTURED_BYTES,
				 .insists = !examination->is_check };
	TRY(launch_condition_compile(examination->condition, signature, &taking.condition));
	struct error *err = kept_replay_of(&examiner->request->target->replays, kernel, &taking,
					   examination->since_ms, ret);
	examiner->has_waited |= err && err->code == ERR_TIMEOUT;
	return err;
}

static struct error *try_kernel(struct examiner *examiner, const struct job *job,
				struct function *kernel, struct trial *ret)
{
	static const struct shape unchanged;
	const struct examination *examination = examiner->examination;
	CLEANUP(opened_kernel_free) struct opened_kernel new = { 0 };
	CLEANUP(signature_free) struct signature signature = { 0 };
	struct replay *replay;
	if (examination->count > MOST_KERNELS)
		return error_new(ERR_LIMIT, "only %d kernels are tried at once", MOST_KERNELS);
	TRY(open_candidate(job, kernel, &new));
	TRY(learn_signature(examiner->project, job, kernel, &new, &signature));
	TRY(find_replay(examiner, kernel, &signature, &replay));
	if (!examination->is_check)
		TRY(replay_require_trust(replay));
	struct candidate candidate = { &new, job->redirect ? &job->redirect->shape : &unchanged,
				       &signature, job->build, job->product };
	TRY(trial_run(replay, &candidate, &examination->settings, ret));
	/*
	 * The driver has refused the launch, so the program would run its old kernel instead. The
	 * check leaves that to the agent, which reports it better.
	 */
	return examination->is_check && ret->is_refused
		       ? error_new(ERR_INCOMPATIBLE, "%s", ret->fault.cause)
		       : NULL;
}

/*
 * Records that a kernel is unchecked, and consumes the error. A check goes on after most errors,
 * but `try` goes on only if the kernel was not launched in time.
 */
static struct error *leave_unchecked(struct examiner *examiner, struct trial *trial,
				     struct error *err)
{
	char *title = TAKE(trial->title);
	bool goes_on = examiner->examination->is_check || err->code == ERR_TIMEOUT;
	trial_free(trial);
	*trial = (struct trial){ title, .reason = xstrdup(err->message) };
	if (err->code == ERR_CANCELLED || err->code == ERR_NOT_ATTACHED ||
	    err->code == ERR_INVALID_PARAMS)
		return err;
	err = error_prefix(replay_advise(err), "%s cannot be tried: ", title);
	if (!goes_on)
		return err;
	examiner->failure = error_first(examiner->failure, err);
	return NULL;
}

/* Tries each kernel of the job. If `obstacle` is set, leaves each unchecked with that reason. */
static struct error *try_job(struct examiner *examiner, const struct job *job,
			     const struct error *obstacle)
{
	struct examination *examination = examiner->examination;
	const struct snapshot *snapshot = &examiner->project->snapshot;
	for (size_t i = 0; i < job->substitution.kernel_count; i++) {
		struct function *kernel =
			catalog_at(&snapshot->catalog, job->substitution.kernels[i]);
		struct trial *trial = APPEND(examination->trials, examination->count);
		const struct patch *patch = patch_list_replacing(&snapshot->patches, kernel, 0);
		trial->title = stable_name(kernel->elf.name);
		examination->superseded = patch ? patch->id : examination->superseded;
		struct error *err = obstacle ? error_new(obstacle->code, "%s", obstacle->message)
					     : try_kernel(examiner, job, kernel, trial);
		if (err)
			TRY(leave_unchecked(examiner, trial, err));
	}
	return NULL;
}

static bool is_tried(const struct examination *examination, const struct job *job)
{
	return !examination->is_check || substitution_differs(&job->substitution);
}

static struct error *try_jobs(struct examiner *examiner, const struct error *obstacle)
{
	const struct project *project = examiner->project;
	for (size_t i = 0; i < project->job_count; i++)
		if (is_tried(examiner->examination, &project->jobs[i]))
			TRY(try_job(examiner, &project->jobs[i], obstacle));
	return NULL;
}

static struct error *try_unlocked(struct examiner *examiner)
{
	struct request *request = examiner->request;
	struct kept_replays *kept = examiner->examination->replay ? examiner->examination->guard
								  : &request->target->replays;
	autofree struct error *busy = kept_lock(kept, &request->lock);
	struct error *err = try_jobs(examiner, busy);
	if (!busy)
		kept_unlock(kept);
	return err;
}

/* Locating a fault needs the debugger, which can stall the GPU, so only `try` does that. */
static struct error *refuse(const struct trial *trial)
{
	bool hangs = trial->verdict == VERDICT_HUNG;
	return error_new(ERR_CHECK_FAILED,
			 "%s is not replaced, since the new code %s on a captured launch: %s. The "
			 "program is unchanged; %s, and --no-check skips this check",
			 trial->title, hangs ? "hangs" : "faults", trial->fault.cause,
			 hangs ? "cudaliv try --limit gives it longer" : "cudaliv try shows where");
}

static struct error *conclude(struct examiner *examiner)
{
	const struct examination *examination = examiner->examination;
	if (!examination->is_check)
		return examination_verdict(examination) ? NULL : TAKE(examiner->failure);
	for (size_t i = 0; i < examination->count; i++)
		if (examination->trials[i].verdict >= VERDICT_FAULTED)
			return refuse(&examination->trials[i]);
	return NULL;
}

static struct error *find_obstacle(const struct examiner *examiner)
{
	const struct live *live = examiner->request->target->live;
	if (examiner->examination->replay)
		return NULL;
	return live ? captures_check(live) : error_new(ERR_NOT_RUNNING, "a file has no launches");
}

struct error *examine_project(struct request *request, struct project *project,
			      struct examination *examination)
{
	struct examiner examiner = { request, project, examination };
	autofree struct error *obstacle = find_obstacle(&examiner);
	bool has_work = false;
	for (size_t i = 0; !obstacle && i < project->job_count; i++)
		has_work |= is_tried(examination, &project->jobs[i]);
	drop_trials(examination);
	struct error *err = has_work ? try_unlocked(&examiner) : try_jobs(&examiner, obstacle);
	if (!err)
		err = conclude(&examiner);
	free(examiner.failure);
	return err || !has_work ? err : project_resume(project);
}
