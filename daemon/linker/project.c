#include "linker/project.h"

#include "compiler/ptx_edit.h"
#include "engine/names.h"
#include "linker/attempt.h"
#include "linker/fingerprint.h"
#include "linker/pointers.h"

void job_free(struct job *job)
{
	substitution_free(&job->substitution);
	free(job->title);
	free(job->newcomers);
	*job = (struct job){ 0 };
}

void project_free(struct project *project)
{
	for (size_t i = 0; i < project->host_count; i++) {
		host_free(project->hosts[i]);
		free(project->hosts[i]);
	}
	for (size_t i = 0; i < project->job_count; i++)
		job_free(&project->jobs[i]);
	free(project->hosts);
	free(project->jobs);
	free(project->superseded.ids);
	cargo_free(&project->cargo);
	words_free(&project->warnings);
}

static bool is_kernel(const struct subject *subject)
{
	return subject->function && subject->function->elf.is_kernel;
}

struct variant project_variant(const struct subject *subject)
{
	const struct module *module = subject->module;
	return (struct variant){ module->arch, module->specific,
				 module->separate || !is_kernel(subject),
				 .tabled = module_has_pointer_table(module) };
}

/* The variables that the replacements in place have brought. */
static void take_in_newcomers(struct project *project, const struct module *module)
{
	const struct program *program = project->program;
	struct cargo *cargo = &project->cargo;
	for (const struct patch *patch = program->patches.items;
	     patch < program->patches.items + program->patches.count; patch++) {
		const struct function *home =
			patch->replacement && !patch_is_gone(patch)
				? catalog_at(&program->catalog, patch->ranges->site.address)
				: NULL;
		for (size_t i = 0;
		     home && home->module == module && i < patch->replacement->variable_count;
		     i++) {
			const struct variable *variable = &patch->replacement->variables[i];
			*APPEND(cargo->newcomers, cargo->newcomer_count) =
				(struct newcomer){ xstrdup(variable->name),
						   variable->size,
						   module->info.id,
						   { PLACE_ADDRESS, variable->address } };
		}
	}
}

struct error *project_host(struct project *project, struct module *module, const struct host **ret)
{
	for (size_t i = 0; i < project->host_count; i++)
		if ((*ret = project->hosts[i])->module == module)
			return NULL;
	if (project->host_count && project->device != module->info.device)
		return error_new(ERR_AMBIGUOUS,
				 "the program has that code on several GPUs; replace it on each by "
				 "its address, which cudaliv kernels shows");
	project->device = module->info.device;
	project->cargo.arch = module->arch;
	struct host *host = xcalloc(1, sizeof *host);
	*ret = *APPEND(project->hosts, project->host_count) = host;
	take_in_newcomers(project, module);
	return host_open(project->program, module, host);
}

/* The one name that the text stands for, as it would among a program's kernels; else NULL. */
static char *name_pick(const struct words *names, const char *text)
{
	autofree struct function *functions = xcalloc(names->count + 1, sizeof *functions);
	autofree struct function **list = xcalloc(names->count + 1, sizeof(struct function *));
	struct function *found = NULL;
	struct module nowhere = { 0 };
	for (size_t i = 0; i < names->count; i++)
		*(list[i] = &functions[i]) =
			(struct function){ { names->items[i] }, &nowhere, (uint8_t *)"" };
	free(function_find(list, names->count, text, &found));
	for (size_t i = 0; i < names->count; i++)
		free(functions[i].demangled);
	return found ? xstrdup(found->elf.name) : NULL;
}

/* Finds the name in the file. The caller frees it. */
static struct error *pick(struct build *build, const struct variant *variant,
			  const struct subject *subject, const char *from, char **ret)
{
	CLEANUP(words_free) struct words names = { 0 };
	TRY(build_names(build, variant, is_kernel(subject) ? SYMBOL_KERNEL : SYMBOL_FUNCTION,
			&names));
	autofree char *wanted = from ? xstrdup(from) : stable_name(subject->name);
	autofree char *bare = bare_name(wanted);
	autofree char *list = NULL;
	for (size_t i = 0; !*ret && i < names.count; i++)
		if (same_name(names.items[i], from ? from : subject->name))
			*ret = xstrdup(names.items[i]);
	if (!*ret && from)
		*ret = name_pick(&names, from);
	if (*ret)
		return NULL;
	for (size_t i = 0; i < MIN(names.count, 12); i++) {
		autofree char *name = stable_name(names.items[i]);
		append_text(&list, "\n  %.400s", name);
	}
	return error_new(
		ERR_NO_KERNEL, "%s has no %s %s%s%s", build->path,
		is_kernel(subject) ? "kernel" : "function", wanted,
		list ? "; give it that name and those parameters, or pick one of these with --from:"
		     : "; define it there, and not as static or inline",
		list ? list : "");
}

/* A file may hold a template and nothing that uses it. */
static struct error *pick_or_instantiate(struct build *build, struct variant *variant,
					 const struct subject *subject, const char *from,
					 char **ret)
{
	struct error *err = pick(build, variant, subject, from, ret);
	autofree char *name = stable_name(subject->name);
	size_t length = cut_brackets(name, strlen(name), '(', ')');
	if (!err || err->code != ERR_NO_KERNEL || from || build->kind != BUILD_SOURCE || !length ||
	    name[length - 1] != '>')
		return err;
	static const char anonymous[] = "(anonymous namespace)::";
	const char *first = strstr(name, anonymous);
	bool inside = first && first < strchr(name, '<');
	for (char *mark; (mark = strstr(name, anonymous));)
		memset(mark, ' ', strlen(anonymous));
	variant->instance =
		xasprintf("%s { template %s %s; }", inside ? "namespace" : "extern \"C++\"",
			  is_kernel(subject) ? "__global__" : "__device__", name);
	autofree struct error *again = pick(build, variant, subject, from, ret);
	if (again)
		return err;
	free(err);
	return NULL;
}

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
	if (is_kernel(subject))
		return attempt_kernel(attempt, subject->function, attempt->from);
	if (subject->function ||
	    (attempt->product->object.cubin.separate && is_called_by_standard(subject)))
		return attempt_function(attempt);
	return attempt_callers(attempt);
}

/* Compiles again for as long as a failure suggests another way. */
static struct error *attempt_variants(struct attempt *attempt, struct build *build,
				      struct variant variant)
{
	struct project *project = attempt->project;
	const struct cargo earlier = project->cargo;
	const size_t warnings = project->warnings.count;
	for (uint32_t unlimited = 0;; variant = attempt->wish) {
		*attempt->job = (struct job){ { xcalloc(1, sizeof(struct replacement)) },
					      stable_name(attempt->subject->name),
					      .registers_provided = UINT32_MAX };
		attempt->wish = variant;
		TRY(build_product(build, &variant, &attempt->product));
		struct error *err = attempt_once(attempt);
		if (!err && variant.registers)
			words_add(&project->warnings,
				  "%s would use %u registers, and was compiled for the %u that its "
				  "launches provide, which may be slower",
				  attempt->job->title, unlimited, variant.registers);
		if (!err || build->kind == BUILD_CUBIN ||
		    (attempt->wish.portable == variant.portable &&
		     attempt->wish.registers == variant.registers))
			return err;
		free(err);
		unlimited = MAX(unlimited, attempt->job->registers);
		job_free(attempt->job);
		cargo_rewind(&project->cargo, &earlier);
		while (project->warnings.count > warnings)
			free(TAKE(project->warnings.items[--project->warnings.count]));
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

/* A function with a convention of its callers' own is compiled along with them. */
static struct error *join_callers(struct attempt *attempt, struct build *build,
				  const struct variant *variant, struct build *joined)
{
	const struct subject *subject = attempt->subject;
	const char *text;
	char *spliced = NULL;
	TRY(build_ptx(build, variant, &text));
	autofree char *donor =
		text ? donor_find(&attempt->host->compiled, subject->module->functions->elf.name,
				  attempt->project->origin)
		     : NULL;
	autofree char *name = stable_name(subject->name);
	if (!donor)
		return error_new(
			ERR_INCOMPATIBLE,
			"without -rdc, %s can only be compiled along with the kernels that call "
			"it, and %s; give a source file that has them too",
			name, text ? "the program holds no PTX of those" : "the cubin lacks those");
	TRY(ptx_splice(donor, subject->name, text, attempt->from, &spliced));
	return build_take(joined, build->path,
			  &(struct bytes){ (uint8_t *)spliced, strlen(spliced) });
}

static struct error *attempt_subject(struct attempt *attempt, struct build *build,
				     struct variant variant, struct build *joined)
{
	struct variant whole = { variant.arch, variant.specific, .tabled = variant.tabled,
				 .instance = variant.instance };
	bool complete = true;
	if (is_kernel(attempt->subject) || is_called_by_standard(attempt->subject))
		return attempt_variants(attempt, build, variant);
	TRY(has_callers(attempt, build, &whole, &complete));
	if (!complete)
		TRY(join_callers(attempt, build, &variant, joined));
	return attempt_variants(attempt, complete ? build : joined, whole);
}

static void warn_of_other_copies(const struct attempt *attempt)
{
	const struct subject *subject = attempt->subject;
	struct project *project = attempt->project;
	for (struct function *kernel = subject->module->functions;
	     !is_kernel(subject) &&
	     kernel < subject->module->functions + subject->module->function_count;
	     kernel++) {
		const struct patch *patch =
			patch_list_replacing(&project->program->patches, kernel, 0);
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
	replacement->cubin = (struct bytes){ xmemdup(image->data, image->size), image->size };
	replacement->room = (struct span){ start, attempt->project->cargo.content.size };
	TRY(build_product(build, variant, &first));
	replacement->digest = fingerprint_of(
		&first->object,
		first->object.symbols[object_symbol(&first->object, attempt->from)].section, true);
	return NULL;
}

struct error *project_add(struct project *project, const struct subject *subject,
			  struct build *build, const char *from)
{
	CLEANUP(build_free) struct build joined = { 0 };
	CLEANUP(job_free) struct job job = { 0 };
	struct attempt attempt = { project, .subject = subject, .job = &job };
	struct variant variant = project_variant(subject);
	autofree char *picked = NULL;
	uint64_t start = project->cargo.content.size;
	TRY(project_host(project, subject->module, &attempt.host));
	struct error *err = pick_or_instantiate(build, &variant, subject, from, &picked);
	autofree char *instance = (char *)variant.instance;
	TRY(err);
	attempt.from = picked;
	TRY(attempt_subject(&attempt, build, variant, &joined));
	build->compile_ms += joined.compile_ms;
	if (!job.substitution.door_count)
		return error_new(ERR_OVERLAP,
				 "every kernel that calls %s has been replaced, and has a copy of "
				 "its own; replace those again, or revert their patches",
				 job.title);
	warn_of_other_copies(&attempt);
	TRY(describe(&attempt, build, &variant, start));
	*APPEND(project->jobs, project->job_count) = job;
	job = (struct job){ 0 };
	return NULL;
}
