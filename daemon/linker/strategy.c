#include "linker/strategy.h"

#include "compiler/ptx_edit.h"
#include "linker/attempt.h"
#include "linker/fingerprint.h"
#include "linker/initial_values.h"
#include "linker/pick.h"
#include "linker/pointers.h"
#include "linker/project.h"
#include "linker/redirect.h"
#include "linker/reshape.h"
#include "linker/variant.h"

static struct error *attempt_callers(struct attempt *attempt)
{
	struct module *module = attempt->subject->module;
	for (struct function *kernel = module->functions;
	     kernel < module->functions + module->function_count; kernel++)
		if (attempt_reaches(attempt, kernel))
			TRY(attempt_kernel(attempt, kernel, kernel->elf.name));
	return NULL;
}

static struct error *attempt_once(struct attempt *attempt)
{
	const struct subject *subject = attempt->subject;
	if (subject_is_kernel(subject))
		return attempt_kernel(attempt, subject->function, attempt->from);
	if (subject->function ||
	    (attempt->product->object.cubin.separate && is_called_by_standard(subject)))
		return attempt_function(attempt);
	return attempt_callers(attempt);
}

static void start_job(struct attempt *attempt, struct payload *payload)
{
	*attempt->job = (struct job){ { xcalloc(1, sizeof(struct replacement)) },
				      stable_name(attempt->subject->name),
				      .registers_provided = UINT32_MAX,
				      .payload = payload };
}

/* Compiles and links again for as long as a failure suggests another variant. */
static struct error *attempt_variants(struct attempt *attempt, struct build *build,
				      struct variant variant)
{
	struct project *project = attempt->project;
	struct payload *payload = project_payload(project, attempt->subject->module);
	const struct payload earlier = *payload;
	const size_t warnings = project->warnings.count;
	for (uint32_t unlimited = 0;; variant = attempt->next_variant) {
		start_job(attempt, payload);
		attempt->next_variant = variant;
		TRY(build_product(build, &variant, &attempt->product));
		struct error *err = attempt_once(attempt);
		if (!err && variant.registers)
			words_add(&project->warnings,
				  "%s would use %u registers, and was compiled for the %u that its "
				  "launches provide, which may be slower",
				  attempt->job->title, unlimited, variant.registers);
		if (!err || build->kind == BUILD_CUBIN ||
		    (attempt->next_variant.portable == variant.portable &&
		     attempt->next_variant.registers == variant.registers))
			return err;
		free(err);
		unlimited = MAX(unlimited, attempt->job->registers);
		job_free(attempt->job);
		payload_rewind(payload, &earlier);
		words_cut(&project->warnings, warnings);
	}
}

static struct error *has_callers(const struct attempt *attempt, struct build *build,
				 const struct variant *variant, bool *ret)
{
	const struct module *module = attempt->subject->module;
	CLEANUP(words_free) struct words names = { 0 };
	TRY(build_names(build, variant, SYMBOL_KERNEL, &names));
	*ret = same_name(attempt->from, attempt->subject->name);
	for (const struct function *kernel = module->functions;
	     kernel < module->functions + module->function_count; kernel++) {
		bool found = !attempt_reaches(attempt, kernel);
		for (size_t i = 0; i < names.count; i++)
			found |= same_name(names.items[i], kernel->elf.name);
		*ret &= found;
	}
	return NULL;
}

/*
 * A function whose calling convention is private to its callers must be compiled with them, so this
 * splices its PTX into the program's embedded PTX.
 */
static struct error *join_callers(struct attempt *attempt, struct build *build,
				  const struct variant *variant, struct build *joined)
{
	const struct subject *subject = attempt->subject;
	const char *text;
	char *spliced = NULL;
	TRY(build_ptx(build, variant, &text));
	autofree char *embedded_ptx = text ? embedded_ptx_find(&attempt->resident_module->compiled,
							       subject->module->functions->elf.name,
							       attempt->project->settings.origin)
					   : NULL;
	autofree char *name = stable_name(subject->name);
	if (!embedded_ptx)
		return error_new(
			ERR_INCOMPATIBLE,
			"without -rdc, %s can only be compiled along with the kernels that call "
			"it, and %s; give a source file that has them too",
			name,
			text ? "the program holds no PTX of those kernels"
			     : "the cubin lacks those kernels");
	TRY(ptx_splice(embedded_ptx, subject->name, text, attempt->from, &spliced));
	return build_take(joined, build->path,
			  &(struct bytes){ (uint8_t *)spliced, strlen(spliced) });
}

static struct error *attempt_subject(struct attempt *attempt, struct build *build,
				     struct variant variant, struct build *joined)
{
	struct variant whole = variant;
	whole.separate = false;
	bool complete = true;
	if (subject_is_kernel(attempt->subject) || is_called_by_standard(attempt->subject))
		return attempt_variants(attempt, build, variant);
	TRY(has_callers(attempt, build, &whole, &complete));
	if (!complete)
		TRY(join_callers(attempt, build, &variant, joined));
	return attempt_variants(attempt, complete ? build : joined, whole);
}

/* Returns why the subject cannot be redirected, or NULL if a redirect is worth trying. */
static const char *redirect_obstacle(const struct attempt *attempt)
{
	const struct project *project = attempt->project;
	if (!subject_is_kernel(attempt->subject))
		return "it is a device function, which has no launches";
	if (project->settings.strategy == CHOOSE_ENTRY_JUMP)
		return "an entry jump was asked for";
	if (!project->snapshot.redirects)
		return project->settings.origin.pid
			       ? "the debugger's route has no hooks on launches"
			       : "a file has no launches";
	for (size_t i = 0; i < project->declined_count; i++)
		if (project->declined[i].address == attempt->subject->function->elf.address)
			return project->declined[i].reason;
	return NULL;
}

static struct error *try_redirect(struct attempt *attempt, struct build *build,
				  const struct variant *variant, bool *has_shape)
{
	struct project *project = attempt->project;
	const char *obstacle = redirect_obstacle(attempt);
	struct job *job = attempt->job;
	start_job(attempt, project_payload(project, attempt->subject->module));
	job->redirect = xcalloc(1, sizeof *job->redirect);
	*has_shape =
		!shape_text_is_empty(attempt->shape) ||
		(subject_is_kernel(attempt->subject) && reshape_is_stated(build, attempt->from));
	if (obstacle)
		return error_new(ERR_NO_FAST_ROUTE, "%s", obstacle);
	TRY(build_product(build, variant, &attempt->product));
	TRY(project_read_shape(project, attempt->subject, build, attempt->product, attempt->from,
			       attempt->shape, &job->shape, &job->redirect->shape));
	return attempt_redirect(attempt, build, *variant);
}

/* A redirect comes first. An entry jump keeps the old launch, so it cannot stand in for a shape. */
static struct error *attempt_strategies(struct attempt *attempt, struct build *build,
					struct variant variant, struct build *joined)
{
	struct project *project = attempt->project;
	struct payload *payload = project_payload(project, attempt->subject->module);
	const struct payload earlier = *payload;
	const size_t warnings = project->warnings.count;
	bool has_shape;
	autofree struct error *declined = try_redirect(attempt, build, &variant, &has_shape);
	if (!declined || declined->code != ERR_NO_FAST_ROUTE)
		return TAKE(declined);
	autofree char *title = TAKE(attempt->job->title);
	job_free(attempt->job);
	payload_rewind(payload, &earlier);
	words_cut(&project->warnings, warnings);
	if (has_shape || project->settings.strategy == CHOOSE_REDIRECT)
		return error_new(
			ERR_INCOMPATIBLE,
			"%s cannot be redirected, since %s; %s, or restart the program with "
			"the new code",
			title, declined->message,
			has_shape ? "an entry jump keeps the old launch, so leave the shape out"
				  : "leave --strategy out");
	struct error *err = attempt_subject(attempt, build, variant, joined);
	if (!project->snapshot.redirects || project->settings.strategy == CHOOSE_ENTRY_JUMP ||
	    !subject_is_kernel(attempt->subject))
		return err;
	if (!err)
		project_warn(project, "%s has an entry jump and no redirect, since %s", title,
			     declined->message);
	return error_prefix(err, "%s cannot be redirected, since %s; and for an entry jump, ",
			    title, declined->message);
}

static void warn_of_other_copies(const struct attempt *attempt)
{
	const struct subject *subject = attempt->subject;
	struct project *project = attempt->project;
	for (struct function *kernel = subject->module->functions;
	     !subject_is_kernel(subject) &&
	     kernel < subject->module->functions + subject->module->function_count;
	     kernel++) {
		const struct patch *patch =
			patch_list_replacing(&project->snapshot.patches, kernel, 0);
		const struct bytes *cubin =
			patch && kernel->elf.is_kernel &&
					strcmp(patch->replacement->name, subject->name) != 0
				? &patch->replacement->cubin
				: NULL;
		if (!kernel->loaded && cubin_callee_named(&kernel->elf, subject->name))
			words_add(&project->warnings,
				  "%s is not loaded yet, and will bring the old %s; replace that "
				  "again after its first launch",
				  function_demangled(kernel), attempt->job->title);
		if (cubin && memmem(cubin->data, cubin->size, subject->name, strlen(subject->name)))
			words_add(&project->warnings,
				  "patch %u has replaced %s, which keeps the %s of that file if it "
				  "defines one",
				  patch->id, function_demangled(kernel), attempt->job->title);
	}
}

static struct error *describe(const struct attempt *attempt, struct build *build,
			      const struct variant *variant, uint64_t start)
{
	struct replacement *replacement = attempt->job->substitution.replacement;
	const struct bytes *image = &attempt->product->object.image;
	const struct product *first;
	replacement->name = xstrdup(attempt->subject->name);
	replacement->from = xstrdup(attempt->from);
	replacement->source = xstrdup(build->path);
	replacement->cubin = bytes_copy(image->data, image->size);
	replacement->shape = shape_text_copy(&attempt->job->shape);
	if (!attempt->job->redirect)
		attempt->job->substitution.allocation =
			(struct span){ start, attempt->job->payload->content.size };
	TRY(build_product(build, variant, &first));
	replacement->digest = fingerprint_of(
		&first->object, object_section_of(&first->object, attempt->from), true);
	return initial_values_check(attempt->project, attempt->subject, first);
}

struct error *project_add(struct project *project, const struct subject *subject,
			  struct build *build, const char *from, const struct shape_text *shape)
{
	CLEANUP(build_free) struct build joined = { 0 };
	CLEANUP(job_free) struct job job = { 0 };
	struct attempt attempt = { project, .subject = subject, .shape = shape,
				   .from_source = build->kind == BUILD_SOURCE, .job = &job };
	struct variant variant = project_variant(subject);
	CLEANUP(pick_free)
	struct pick pick = { .has_args = shape->parts[PART_ARGS] };
	struct payload *payload = project_payload(project, subject->module);
	uint64_t start = payload_next(payload);
	payload->arch = subject->module->arch;
	if (build->kind == BUILD_CUBIN && is_redirects_image(&build->content))
		return error_new(
			ERR_INCOMPATIBLE,
			"the cubin from %s is one that a redirect had loaded, and has that "
			"process's addresses; replace the kernel from its source",
			build->path);
	TRY(project_resident_module(project, subject->module, &attempt.resident_module));
	TRY(pick_for_subject(build, &variant, subject, from, &pick));
	attempt.from = pick.name;
	TRY(attempt_strategies(&attempt, build, variant, &joined));
	build->compile_ms += joined.compile_ms;
	if (!job.substitution.entry_jump_count)
		return error_new(ERR_OVERLAP,
				 "every kernel that calls %s has been replaced, and has a copy of "
				 "its own; replace those again, or revert their patches",
				 job.title);
	warn_of_other_copies(&attempt);
	TRY(describe(&attempt, build, &variant, start));
	/* A target that is a file, not a process, loads no service module. */
	for (size_t i = 0; project->settings.origin.pid && i < payload->services.count; i++)
		TRY(service_prepare(&project->services, &project->snapshot.catalog, payload,
				    payload->services.items[i]));
	job.build = build;
	job.product = subject_is_kernel(subject) ? attempt.product : NULL;
	*APPEND(project->jobs, project->job_count) = job;
	job = (struct job){ 0 };
	return NULL;
}
