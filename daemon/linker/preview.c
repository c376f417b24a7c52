#include "linker/preview.h"

#include "compiler/ptx.h"
#include "engine/names.h"
#include "engine/wait.h"
#include "linker/bundle.h"
#include "linker/pick.h"
#include "linker/redirect.h"
#include "linker/reshape.h"
#include "linker/strategy.h"
#include "linker/variant.h"

/* A patchset entry's flags are the ones below, and the options for ptxas. */
#define FORCE "--force"
#define SAME_LAUNCH "--same-launch"
static const char *const strategy_flags[] = {
	[CHOOSE_REDIRECT] = "--strategy=redirect", [CHOOSE_ENTRY_JUMP] = "--strategy=entry-jump"
};

/*
 * The file, or the part of it that has the kernel, with the variant to compile when no module gives
 * one.
 */
struct source {
	struct preview *preview;
	struct build *build;
	struct variant variant;
	char *instance;
	struct words kernels;
};

static void source_free(struct source *source)
{
	free(source->instance);
	words_free(&source->kernels);
}

void preview_free(struct preview *preview)
{
	patchset_free(&preview->set);
}

static size_t list_residents(const struct preview *preview, const char *name,
			     struct function ***ret)
{
	return entry_list_namesakes(&(struct patchset_entry){ (char *)name },
				    &preview->project->snapshot.catalog, ret);
}

static struct words kernels_named(const struct source *source, const char *name)
{
	struct words found = { 0 };
	for (size_t i = 0; i < source->kernels.count; i++) {
		struct function kernel = { { source->kernels.items[i] } };
		if (!name || function_is_named(&kernel, name))
			words_add(&found, "%s", kernel.elf.name);
		free(kernel.demangled);
	}
	return found;
}

/*
 * Guesses whether to compile for the "a" target. Without that target, libraries such as CUTLASS
 * compile to kernels that only trap.
 */
static enum specificity likely_specificity(const struct flags *flags, uint32_t arch)
{
	enum { FIRST_SPECIFIC_ARCH = 90 };
	autofree char *name = xasprintf("_%ua", arch);
	bool is_named = flags->arch && strstr(flags->arch, name);
	for (size_t i = 0; i < flags->targets.count; i++)
		is_named |= strstr(flags->targets.items[i], name) != NULL;
	return is_named || (arch >= FIRST_SPECIFIC_ARCH && !flags->arch && !flags->targets.count)
		       ? ARCH_SPECIFIC
		       : NOT_SPECIFIC;
}

static struct error *list_kernels(struct source *source)
{
	words_cut(&source->kernels, 0);
	return build_names(source->build, &source->variant, SYMBOL_KERNEL, &source->kernels);
}

static struct error *source_open(struct source *source)
{
	struct preview *preview = source->preview;
	struct snapshot *snapshot = &preview->project->snapshot;
	autofree struct function **residents = NULL;
	source->build = preview->file;
	source->variant = (struct variant){ preview->arch, likely_specificity(&preview->file->flags,
									      preview->arch) };
	if (preview->name && list_residents(preview, preview->name, &residents)) {
		preview->is_listed = true;
		source->variant = variant_of(residents[0]->module);
		TRY(bundle_part_for(
			preview->file, &snapshot->catalog, snapshot, residents[0]->module,
			preview->from ? preview->from : residents[0]->elf.name, &source->build));
	}
	if (source->build->kind == BUILD_BUNDLE)
		return error_new(ERR_NOT_LOADED,
				 "only a kernel's module tells which part of %s is for it, and the "
				 "program has not loaded that; give the kernel's name and its .cu, "
				 ".ptx or .cubin file",
				 source->build->path);
	return list_kernels(source);
}

/* Triton code needs the launches that Triton's metadata describes, and an entry has no metadata. */
static bool is_from_triton(const struct product *product)
{
	static const char name[] = "global_smem";
	const struct bytes *image = &product->object.image;
	return (product->ptx && strstr(product->ptx, name)) ||
	       memmem(image->data, image->size, name, strlen(name));
}

static struct error *add_entry(const struct source *source, const char *name, const struct job *job)
{
	struct preview *preview = source->preview;
	const struct project_settings *settings = &preview->project->settings;
	const struct product *product = job->product;
	const struct bytes *code = &source->build->content;
	if (preview->is_for_waiting && source->build->kind != BUILD_SOURCE &&
	    is_from_triton(product))
		return error_new(
			ERR_INCOMPATIBLE,
			"%s is Triton code, which suits only one variant of %s; replace it "
			"in a process that runs it, export that patch, and give the file to "
			"cudaliv apply --wait",
			source->build->path, name);
	struct replacement replacement = {
		xstrdup(name),
		xstrdup(preview->from ? job->substitution.replacement->from : ""),
		xstrdup(preview->file->path),
		product->ptx ? bytes_copy(product->ptx, strlen(product->ptx))
			     : bytes_copy(code->data, code->size),
		.shape = shape_text_copy(&job->shape),
	};
	struct patchset_entry *entry = APPEND(preview->set.entries, preview->set.count);
	entry->name = xstrdup(name);
	entry->replacement = xmemdup(&replacement, sizeof replacement);
	if (settings->force)
		words_add(&entry->flags, FORCE);
	if (!settings->doubts_launches)
		words_add(&entry->flags, SAME_LAUNCH);
	if (settings->strategy)
		words_add(&entry->flags, "%s", strategy_flags[settings->strategy]);
	words_add_all(&entry->flags, &source->build->flags.assembler);
	return NULL;
}

/*
 * Links against a kernel that may not be loaded, using its image's code as the code as loaded. Only
 * the snapshot's copy of the function changes.
 */
static struct error *link_against(const struct source *source, struct function *resident)
{
	struct project *project = source->preview->project;
	struct subject subject = subject_of(resident);
	struct bytes image;
	bool is_loaded = resident->loaded;
	TRY(snapshot_image(&project->snapshot, resident->module, false, &image));
	if (!is_loaded)
		resident->loaded =
			xmemdup(image.data + resident->elf.file_offset, resident->elf.size);
	struct error *err = project_add(project, &subject, source->build, source->preview->from,
					&project->settings.shape);
	if (!is_loaded)
		free(TAKE(resident->loaded));
	return err;
}

static struct error *add_listed(const struct source *source, const char *name,
				struct function *resident)
{
	const struct preview *preview = source->preview;
	struct project *project = preview->project;
	size_t warnings = project->warnings.count;
	if (resident->loaded && !preview->name)
		return NULL;
	TRY(link_against(source, resident));
	struct job *job = &project->jobs[project->job_count - 1];
	if (preview->name || substitution_differs(&job->substitution))
		TRY(add_entry(source, name, job));
	if (resident->loaded) {
		job_free(&project->jobs[--project->job_count]);
		words_cut(&project->warnings, warnings);
	} else if (!preview->is_for_waiting) {
		project_warn(project,
			     "%s is not loaded yet, so the new code was checked against its module "
			     "and not against a launch; replace it with --wait, or after its first "
			     "launch",
			     job->title);
	}
	return NULL;
}

/*
 * Resolves the shape without a resident kernel. The file's own version of the old kernel stands in
 * for the program's, or else the new kernel does.
 */
static struct error *read_shape(const struct source *source, const char *name, struct job *job)
{
	const struct preview *preview = source->preview;
	const struct project_settings *settings = &preview->project->settings;
	const struct object *object = &job->product->object;
	const char *from = job->substitution.replacement->from;
	CLEANUP(words_free) struct words old = kernels_named(source, name);
	const char *stand_in = preview->from && old.count == 1 ? *old.items : from;
	if (!strcmp(stand_in, from) &&
	    (settings->shape.parts[PART_ARGS] || reshape_states_args(source->build, from))) {
		job->shape = shape_text_copy(&settings->shape);
		if (!preview->is_for_waiting)
			return NULL;
		return error_new(
			ERR_NOT_LOADED,
			"--args needs the parameters of the old %s, and the program has not "
			"loaded its module; keep the old kernel in the file, and name the "
			"new one with --from",
			name);
	}
	struct function kernel = { *object_function(object, stand_in) };
	struct module module = { .functions = &kernel, .function_count = 1 };
	struct resident_module resident_module = { &module, *object };
	autofree struct shape *shape = xcalloc(1, sizeof *shape);
	resident_module.compiled.cubin.functions = &kernel.elf;
	return reshape_resolve(&(struct reshape){ &settings->shape, source->build, NULL, object,
						  from, &resident_module, &kernel },
			       &job->shape, shape);
}

static struct error *compile_alone(const struct source *source, const struct product **ret)
{
	struct variant separate = source->variant;
	separate.separate = true;
	struct error *err = build_product(source->build, &source->variant, ret);
	if (!err || !strstr(err->message, "Unresolved extern"))
		return err;
	free(err);
	return build_product(source->build, &separate, ret);
}

static struct error *add_unlisted(const struct source *source, const char *name, const char *from)
{
	const struct preview *preview = source->preview;
	struct project *project = preview->project;
	const struct product *product;
	TRY(compile_alone(source, &product));
	const struct cubin_function *new = object_function(&product->object, from);
	struct job *job = APPEND(project->jobs, project->job_count);
	*job = (struct job){ { xcalloc(1, sizeof(struct replacement)) },
			     preview->from ? xstrdup(name) : stable_name(from),
			     new->size,
			     new->registers,
			     new->registers,
			     .build = source->build,
			     .product = product };
	job->substitution.replacement->from = xstrdup(from);
	APPEND(job->substitution.entry_jumps, job->substitution.entry_jump_count)->destination =
		UNKNOWN_ADDRESS;
	if (project->snapshot.redirects && project->settings.strategy != CHOOSE_ENTRY_JUMP)
		job->redirect = xcalloc(1, sizeof *job->redirect);
	TRY(read_shape(source, name, job));
	if (!preview->is_for_waiting)
		project_warn(project,
			     "no module of the program has %s, so it was only compiled, for sm_%u; "
			     "its name, parameters, variables and launch are unchecked",
			     job->title, source->variant.arch);
	return add_entry(source, name, job);
}

/*
 * Returns the resident kernel whose signature is closest to the file's kernel. A loaded one wins a
 * tie.
 */
static struct function *closest_resident(const char *kernel, struct function **residents,
					 size_t count)
{
	autofree char *stable = stable_name(kernel);
	struct function *found = NULL;
	unsigned best = 0;
	for (size_t i = 0; i < count; i++) {
		autofree char *other = stable_name(residents[i]->elf.name);
		enum signature_match match = signature_match_of(stable, other);
		unsigned rank = (match + !strcmp(stable, other)) << 1 | !!residents[i]->loaded;
		if (match >= SAME_BUT_PARAMETERS && rank > best) {
			found = residents[i];
			best = rank;
		}
	}
	return found;
}

/* `kernel` is the name in the file, or NULL if only a resident kernel can tell what to compile. */
static struct error *add_kernel(const struct source *source, const char *name, const char *kernel)
{
	autofree struct function **residents = NULL;
	size_t count = list_residents(source->preview, name, &residents);
	if (count && (!kernel || source->preview->from)) {
		TRY(functions_check_one_name(name, residents, count));
		return add_listed(source, name,
				  closest_resident(residents[0]->elf.name, residents, count));
	}
	if (!kernel)
		return error_new(ERR_NO_KERNEL,
				 "neither the program nor %s has a kernel %s; give its whole name, "
				 "with any template arguments, or pick the file's with --from",
				 source->build->path, name);
	struct function *resident = closest_resident(kernel, residents, count);
	return resident ? add_listed(source, name, resident) : add_unlisted(source, name, kernel);
}

/*
 * Names a kernel without its parameters unless they distinguish it from an overload, so that adding
 * or removing a const keeps the name.
 */
static char *own_name(const struct source *source, const char *kernel)
{
	autofree char *whole = stable_name(kernel);
	const char *start = past_return_type(whole);
	autofree char *name = xstrndup(start, cut_brackets(start, strlen(start), '(', ')'));
	CLEANUP(words_free) struct words namesakes = kernels_named(source, name);
	return namesakes.count == 1 ? TAKE(name) : TAKE(whole);
}

/* A template that nothing in the file uses gets the instance that the name spells out. */
static struct error *find_kernels(struct source *source, const char *name, struct words *ret)
{
	autofree struct function **residents = NULL;
	*ret = kernels_named(source, name);
	if (ret->count || !name || source->build->kind != BUILD_SOURCE ||
	    list_residents(source->preview, name, &residents))
		return NULL;
	source->variant.instance = source->instance = pick_instance_line(name);
	TRY(list_kernels(source));
	*ret = kernels_named(source, name);
	return NULL;
}

struct error *preview_make(struct preview *preview)
{
	CLEANUP(source_free) struct source source = { preview };
	CLEANUP(words_free) struct words kernels = { 0 };
	const char *name = preview->name, *path = preview->file->path;
	reshape_warn_of_strays(preview->file, &preview->project->warnings);
	TRY(source_open(&source));
	TRY(find_kernels(&source, preview->from ? preview->from : name, &kernels));
	if (preview->from && kernels.count != 1)
		return error_new(kernels.count ? ERR_AMBIGUOUS : ERR_NO_KERNEL,
				 "%s has %s kernel %s; give --from the whole name of one", path,
				 kernels.count ? "more than one" : "no", preview->from);
	if (name && kernels.count <= 1)
		return add_kernel(&source, name, kernels.count ? *kernels.items : NULL);
	if (!name && kernels.count > 1 && !shape_text_is_empty(&preview->project->settings.shape))
		return error_new(ERR_INVALID_PARAMS,
				 "the shape would be that of every kernel of %s; name one, or put "
				 "each shape in a comment above its kernel",
				 path);
	for (size_t i = 0; i < kernels.count; i++) {
		autofree char *own = own_name(&source, kernels.items[i]);
		TRY(add_kernel(&source, own, kernels.items[i]));
	}
	return NULL;
}

/*
 * Sets the PTX's .target to the module's architecture, which may be older than the GPU's. ptxas
 * then refuses any feature that the older architecture lacks.
 */
static struct bytes retarget(const struct bytes *code, uint32_t arch)
{
	static const char directive[] = "\n.target sm_";
	enum specificity specific;
	if (is_cubin(code))
		return bytes_copy(code->data, code->size);
	char *text = xstrndup((const char *)code->data, code->size);
	const char *number = strstr(text, directive);
	uint32_t target = ptx_target(text, &specific);
	if (number && !ptx_target_suits(target, specific, arch)) {
		autofree char *old = text;
		number += strlen(directive);
		text = xasprintf("%.*s%u%s", (int)(number - old), old, arch,
				 number + strspn(number, "0123456789af"));
	}
	return (struct bytes){ (uint8_t *)text, strlen(text) };
}

struct error *preview_open(const struct patchset_entry *entry, const struct module *module,
			   struct build *build, struct project_settings *settings)
{
	CLEANUP(words_free) struct words assembler = { 0 };
	settings->shape = entry->replacement->shape;
	settings->doubts_launches = true;
	for (size_t i = 0; i < entry->flags.count; i++) {
		const char *flag = entry->flags.items[i];
		if (!strcmp(flag, FORCE))
			settings->force = true;
		else if (!strcmp(flag, SAME_LAUNCH))
			settings->doubts_launches = false;
		else if (!strcmp(flag, strategy_flags[CHOOSE_REDIRECT]))
			settings->strategy = CHOOSE_REDIRECT;
		else if (!strcmp(flag, strategy_flags[CHOOSE_ENTRY_JUMP]))
			settings->strategy = CHOOSE_ENTRY_JUMP;
		else
			words_add(&assembler, "%s", flag);
	}
	TRY(flags_add_for_ptxas(&build->flags, &assembler));
	struct bytes code = retarget(&entry->replacement->cubin, module->arch);
	return build_take(build, entry->replacement->source, &code);
}
