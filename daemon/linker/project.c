#include "linker/project.h"

#include "linker/pointers.h"
#include "linker/reshape.h"
#include "linker/variant.h"

static void redirect_destroy(struct redirect *redirect)
{
	if (!redirect)
		return;
	payload_free(&redirect->image);
	free(redirect->name);
	free(redirect);
}

void job_free(struct job *job)
{
	substitution_free(&job->substitution);
	shape_text_free(&job->shape);
	redirect_destroy(job->redirect);
	signature_free(&job->told);
	free(job->title);
	free(job->new_variables);
	*job = (struct job){ 0 };
}

void project_free(struct project *project)
{
	for (size_t i = 0; i < project->resident_module_count; i++) {
		resident_module_free(project->resident_modules[i]);
		free(project->resident_modules[i]);
	}
	for (size_t i = 0; i < project->job_count; i++)
		job_free(&project->jobs[i]);
	for (size_t i = 0; i < project->refusal_count; i++) {
		free(project->refusals[i].title);
		free(project->refusals[i].error);
	}
	for (size_t i = 0; i < project->declined_count; i++)
		free(project->declined[i].reason);
	free(project->declined);
	free(project->refusals);
	free(project->resident_modules);
	free(project->jobs);
	free(project->superseded.ids);
	for (size_t i = 0; i < project->payload_count; i++) {
		payload_free(project->payloads[i]);
		free(project->payloads[i]);
	}
	free(project->payloads);
	free(project->checked);
	free(project->overlaps);
	words_free(&project->warnings);
	service_modules_free(&project->services);
	snapshot_free(&project->snapshot);
}

void project_reset(struct project *project)
{
	struct project fresh = { { project->snapshot.lock },
				 project->settings,
				 TAKE(project->declined),
				 project->declined_count };
	project->declined_count = 0;
	project_free(project);
	*project = fresh;
}

void project_decline(struct project *project, uint64_t address, const char *reason)
{
	*APPEND(project->declined, project->declined_count) =
		(struct declined){ address, xstrdup(reason) };
	project->has_declined = true;
}

bool project_should_retry(struct project *project, struct error **err)
{
	if (!project->has_declined || !*err ||
	    error_exit_status((*err)->code) == EXIT_STATE_UNKNOWN)
		return lock_should_retry(project->snapshot.lock, err);
	free(take_indirect(err));
	return true;
}

void project_warn(struct project *project, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	autofree char *text = xvasprintf(format, args);
	va_end(args);
	if (!words_have(&project->warnings, text))
		words_add(&project->warnings, "%s", text);
}

struct refusal *project_refuse(struct project *project, const char *title, struct error *error)
{
	for (size_t i = 0; i < project->refusal_count; i++) {
		if (!strcmp(project->refusals[i].error->message, error->message)) {
			free(error);
			return &project->refusals[i];
		}
	}
	struct refusal *refusal = APPEND(project->refusals, project->refusal_count);
	*refusal = (struct refusal){ xstrdup(title), error };
	return refusal;
}

struct variant project_variant(const struct subject *subject)
{
	struct variant variant = variant_of(subject->module);
	variant.separate |= !subject_is_kernel(subject);
	variant.tabled = module_has_pointer_table(subject->module);
	variant.instance = subject->instance;
	return variant;
}

struct payload *project_payload(struct project *project, const struct module *module)
{
	for (size_t i = 0; i < project->payload_count; i++)
		if (project->payloads[i]->device == module->info.device)
			return project->payloads[i];
	struct payload fresh = { module->arch, .device = module->info.device };
	return *APPEND(project->payloads, project->payload_count) = xmemdup(&fresh, sizeof fresh);
}

/*
 * Adds the variables that the module's installed replacements have brought to the payload's list.
 */
static void take_in_new_variables(struct project *project, const struct module *module)
{
	const struct patch_list *patches = &project->snapshot.patches;
	struct payload *payload = project_payload(project, module);
	for (const struct patch *patch = patches->items; patch < patches->items + patches->count;
	     patch++) {
		if (!patch_replaces_in(patch, module))
			continue;
		for (size_t i = 0; i < patch_binding(patch)->variable_count; i++) {
			const struct variable *variable = &patch_binding(patch)->variables[i];
			*APPEND(payload->new_variables, payload->new_variable_count) =
				(struct new_variable){ xstrdup(variable->name),
						       variable->size,
						       module->info.id,
						       { PLACE_ADDRESS, variable->address } };
		}
	}
}

struct error *project_resident_module(struct project *project, struct module *module,
				      const struct resident_module **ret)
{
	for (size_t i = 0; i < project->resident_module_count; i++)
		if ((*ret = project->resident_modules[i])->module == module)
			return NULL;
	struct resident_module *resident_module = xcalloc(1, sizeof *resident_module);
	struct error *err = resident_module_open(&project->snapshot, module, resident_module);
	if (err) {
		resident_module_free(resident_module);
		free(resident_module);
		return err;
	}
	resident_module->origins = origins_read(&resident_module->compiled);
	*ret = *APPEND(project->resident_modules, project->resident_module_count) = resident_module;
	take_in_new_variables(project, module);
	return NULL;
}

struct error *project_read_shape(struct project *project, const struct subject *subject,
				 struct build *build, const struct product *product,
				 const char *from, const struct shape_text *given,
				 struct shape_text *text, struct shape *ret)
{
	struct reshape reshape = { given,
				   build,
				   project->settings.baseline,
				   &product->object,
				   from,
				   .kernel = subject->function };
	TRY(project_resident_module(project, subject->module, &reshape.resident_module));
	return reshape_resolve(&reshape, text, ret);
}
