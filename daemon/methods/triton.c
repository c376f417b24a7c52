#include "methods/triton.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "inspector/launch_shape.h"
#include "linker/needs.h"
#include "linker/redirect.h"

struct metadata {
	uint64_t shared, threads;
	uint64_t scratch; /* bytes of global memory that the launcher allocates for each block */
};

char *triton_metadata_path(const char *path)
{
	const char *dot = strrchr(strrchr(path, '/'), '.');
	return xasprintf("%.*s.json", (int)(dot ? (size_t)(dot - path) : strlen(path)), path);
}

static struct error *metadata_read(const char *path, const char *kernel, struct metadata *ret)
{
	enum { LARGEST = 1 << 20 };
	autofree char *text = NULL;
	json_int_t shared, warps, global = 0, profile = 0;
	json_error_t problem;
	const char *name;
	if (access(path, F_OK))
		return error_new(ERR_FILE, "there is no %s, which Triton writes into its cache",
				 path);
	TRY(file_read_text(path, LARGEST, &text));
	autojson json_t *object = json_loads(text, 0, &problem);
	if (!object || json_unpack_ex(object, &problem, 0, "{ss sI sI s?I s?I}", "name", &name,
				      "shared", &shared, "num_warps", &warps, "global_scratch_size",
				      &global, "profile_scratch_size", &profile))
		return error_new(ERR_BAD_FORMAT, "%s is not Triton's (%s)", path, problem.text);
	if (shared < 0 || warps < 1 || warps > WARP_SIZE || global < 0 || profile < 0)
		return error_new(
			ERR_BAD_FORMAT,
			"%s has an impossible num_warps, shared memory size or scratch size", path);
	if (strcmp(name, kernel) != 0)
		return error_new(ERR_BAD_FORMAT, "%s is about another kernel, %.200s", path, name);
	*ret = (struct metadata){ (uint64_t)shared, (uint64_t)warps * WARP_SIZE,
				  (uint64_t)global + (uint64_t)profile };
	return NULL;
}

/* Triton writes the metadata last. The slack is for a copy of both files, in either order. */
static struct error *check_age(const char *metadata, const char *code)
{
	enum { SLACK_S = 2 };
	struct stat ours, theirs;
	if (stat(metadata, &ours) || stat(code, &theirs) ||
	    theirs.st_mtime <= ours.st_mtime + SLACK_S)
		return NULL;
	return error_new(ERR_BAD_FORMAT,
			 "%s is older than the code, and may be about an earlier version",
			 metadata);
}

/*
 * Triton calls its dynamic shared memory global_smem. A cubin has that name only in its line
 * information. A cubin without line information is recognised by a required block shape together
 * with a shared memory section that holds nothing static.
 */
static bool uses_triton_shared(const struct build *build, const struct object *object,
			       uint32_t section, const struct needs *needs)
{
	static const char name[] = "global_smem";
	return memmem(build->content.data, build->content.size, name, strlen(name)) ||
	       (build->kind == BUILD_CUBIN && needs->block && !needs->shared &&
		object_section(object, ".nv.shared.", section));
}

/*
 * Refuses code whose launch needs cannot be checked, unless --same-launch is given. Some causes
 * fail the command even then. Consumes the cause.
 */
static struct error *doubt(const struct call *call, const struct job *job, struct error *cause)
{
	autofree struct error *err = cause;
	if (err->code != ERR_FILE && err->code != ERR_BAD_FORMAT && err->code != ERR_LIMIT &&
	    err->code != ERR_TIMEOUT && err->code != ERR_DRIVER && err->code != ERR_NOT_RUNNING)
		return TAKE(err);
	if (param_bool(call, "same_launch"))
		return NULL;
	return error_new(ERR_INCOMPATIBLE,
			 "the new %s seems to be Triton code, which may need more than its "
			 "launches provide, and that cannot be checked: %s; --same-launch says "
			 "that it needs no more shared or scratch memory, and has the same "
			 "num_warps",
			 job->title, err->message);
}

static struct error *read_shape(const struct call *call, struct project *project,
				const struct job *job, struct launch_shape *ret)
{
	const struct resident_module *resident_module;
	struct program *program = project->snapshot.lock->program;
	uint64_t address = *job->substitution.kernels;
	struct function *kernel = catalog_at(&program->catalog, address),
			*copy = catalog_at(&project->snapshot.catalog, address);
	if (!call->target->live || !kernel)
		return error_new(ERR_NOT_RUNNING, "a file has no launches");
	TRY(project_resident_module(project, copy->module, &resident_module));
	CLEANUP(needs_free)
	struct needs resident = needs_of(&resident_module->compiled,
					 resident_module_section(resident_module, copy));
	return launch_read_shape(program, call->target->live, kernel, resident.shared,
				 param_change_options(call).timeout_ms, ret);
}

/* Triton launches a cluster for each program, so its grid depends on num_ctas. */
static struct error *check_cluster(struct project *project, const struct job *job,
				   const struct function *kernel, const char *cluster)
{
	const struct resident_module *resident_module;
	TRY(project_resident_module(project, kernel->module, &resident_module));
	CLEANUP(needs_free)
	struct needs resident = needs_of(&resident_module->compiled,
					 resident_module_section(resident_module, kernel));
	if (job->shape.parts[PART_GRID] ||
	    !strcmp(cluster ? cluster : "", resident.cluster ? resident.cluster : ""))
		return NULL;
	return error_new(ERR_INCOMPATIBLE,
			 "the new %s has another num_ctas, and so needs another grid; give --grid, "
			 "or replace it from its .py file",
			 job->title);
}

/* Gives a redirect the block and shared memory that its shape does not state. */
static struct error *complete_shape(struct project *project, struct job *job,
				    const struct metadata *metadata, const char *cluster)
{
	struct replacement *replacement = job->substitution.replacement;
	struct function *kernel =
		catalog_at(&project->snapshot.catalog, *job->substitution.kernels);
	struct subject subject = subject_of(kernel);
	TRY(check_cluster(project, job, kernel, cluster));
	CLEANUP(shape_text_free) struct shape_text whole = job->shape;
	int64_t shared;
	job->shape = (struct shape_text){ 0 };
	if (!whole.parts[PART_BLOCK])
		whole.parts[PART_BLOCK] = xasprintf("%" PRIu64, metadata->threads);
	if (!whole.parts[PART_SHARED])
		whole.parts[PART_SHARED] = xasprintf("%" PRIu64, metadata->shared);
	TRY(project_read_shape(project, &subject, job->build, job->product, replacement->from,
			       &whole, &job->shape, &job->redirect->shape));
	shape_text_free(&replacement->shape);
	replacement->shape = shape_text_copy(&job->shape);
	if (shape_constant(&job->redirect->shape, SHARED_BYTES, &shared) &&
	    (uint64_t)shared < metadata->shared)
		return needs_unmet(job->title, "bytes of dynamic shared memory", metadata->shared,
				   (uint64_t)shared, "leave --shared out");
	return NULL;
}

/* Checks the new code against the program's launch, which an entry jump keeps. */
static struct error *check_launch(const struct call *call, struct project *project,
				  const struct job *job, const struct metadata *metadata,
				  bool requires_block)
{
	struct launch_shape launch = { 0 };
	/* A required block shape has already been checked against the resident kernel's. */
	struct error *err = metadata->shared || !requires_block
				    ? read_shape(call, project, job, &launch)
				    : NULL;
	if (err)
		return doubt(call, job, err);
	if (metadata->shared > launch.dynamic_shared)
		return needs_unmet(
			job->title, "bytes of dynamic shared memory", metadata->shared,
			launch.dynamic_shared,
			"lower num_stages or the block sizes, or restart the program with "
			"the new code");
	if (!requires_block && metadata->threads != launch.threads)
		return needs_unmet(job->title, "threads in a block", metadata->threads,
				   launch.threads,
				   "keep num_warps, or restart the program with the new code");
	return NULL;
}

static struct error *check_job(const struct call *call, struct project *project, struct job *job)
{
	const struct build *build = job->build;
	const struct object *object = &job->product->object;
	const char *name = job->substitution.replacement->from;
	uint32_t section = object_section_of(object, name);
	CLEANUP(needs_free) struct needs needs = needs_of(object, section);
	bool uses_shared = uses_triton_shared(build, object, section, &needs);
	autofree char *path = triton_metadata_path(build->path);
	struct metadata metadata = { 0 };
	autofree struct error *err = metadata_read(path, name, &metadata);
	if (!err && uses_shared && !metadata.shared)
		err = error_new(ERR_BAD_FORMAT,
				"%s gives no shared memory, so it is about other code", path);
	if (!err && uses_shared)
		err = check_age(path, build->path);
	if (err)
		return uses_shared && !job->shape.parts[PART_SHARED] ? doubt(call, job, TAKE(err))
								     : NULL;
	TRY(job->redirect ? complete_shape(project, job, &metadata, needs.cluster)
			  : check_launch(call, project, job, &metadata, needs.block));
	if (metadata.scratch)
		return doubt(call, job,
			     error_new(ERR_DRIVER,
				       "a launch does not show the size of its scratch memory"));
	return NULL;
}

struct error *triton_check_launches(const struct call *call, struct project *project)
{
	for (struct job *job = project->jobs; job < project->jobs + project->job_count; job++)
		if (job->build->kind != BUILD_SOURCE && job->product &&
		    substitution_differs(&job->substitution))
			TRY(check_job(call, project, job));
	return NULL;
}
