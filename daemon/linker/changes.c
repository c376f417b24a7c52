#include "linker/changes.h"

#include "linker/bundle.h"
#include "linker/difference.h"
#include "linker/evidence.h"
#include "linker/initial_values.h"
#include "linker/inlined.h"
#include "linker/lambdas.h"
#include "linker/launch_code.h"
#include "linker/namesakes.h"
#include "linker/reshape.h"
#include "linker/strategy.h"
#include "linker/unmatched.h"

void changes_free(struct changes *changes)
{
	for (size_t i = 0; i < changes->part_count; i++) {
		definitions_free(changes->parts[i]);
		free(changes->parts[i]);
	}
	free(changes->parts);
}

static struct definitions *open_part(struct changes *changes, struct build *part)
{
	for (size_t i = 0; i < changes->part_count; i++)
		if (changes->parts[i]->build == part)
			return changes->parts[i];
	struct definitions fresh = definitions_open(changes->file, part);
	return *APPEND(changes->parts, changes->part_count) = xmemdup(&fresh, sizeof fresh);
}

static struct error *list_parts(struct changes *changes, const struct catalog *catalog,
				const struct name_index *residents)
{
	autofree struct build **parts = NULL;
	size_t count;
	TRY(bundle_parts(changes->file, catalog, &parts, &count));
	for (size_t i = 0; i < count; i++)
		TRY(definitions_list(open_part(changes, parts[i]), residents));
	return NULL;
}

/*
 * Finds the resident functions with the name of the file's definition at `index`. The range is
 * empty if the previous definition has the same name.
 */
static struct name_range residents_for(const struct definitions *definitions, size_t index,
				       const struct name_index *residents)
{
	const struct named *item = &definitions->names.items[index];
	if (index && !strcmp(item[-1].stable, item->stable))
		return (struct name_range){ 0 };
	return name_index_find(residents, item->bare, item->stable);
}

/* A kernel that the file defines brings its own copies of a function along. */
static bool is_needed(const struct definitions *definitions, const struct named *resident)
{
	const struct module *module = resident->subject.module;
	for (struct function *kernel = module->functions;
	     !resident->subject.function && kernel < module->functions + module->function_count;
	     kernel++)
		if (kernel->loaded && cubin_callee_named(&kernel->elf, resident->mangled) &&
		    !definitions_find(definitions, kernel))
			return true;
	return resident->subject.function && (resident->is_kernel || resident->loaded);
}

static struct error *compile_part(const struct definitions *definitions,
				  const struct name_index *residents)
{
	for (size_t i = 0; i < definitions->names.count; i++) {
		struct name_range range = residents_for(definitions, i, residents);
		for (const struct named *item = range.begin; item != range.end; item++) {
			struct subject subject = definitions_subject(definitions, item);
			const struct product *product;
			if (!item->loaded || !is_needed(definitions, item))
				continue;
			struct variant variant = project_variant(&subject);
			TRY(build_product(definitions->build, &variant, &product));
		}
	}
	return NULL;
}

static struct error *find_part(struct changes *changes, const struct catalog *catalog,
			       struct snapshot *snapshot, const struct subject *subject,
			       struct build **ret)
{
	return bundle_part_for(changes->file, catalog, snapshot, subject->module,
			       changes->from ? changes->from : subject->name, ret);
}

static struct error *prepare_named(struct changes *changes, const struct catalog *catalog)
{
	struct subject subject;
	struct build *part = NULL;
	const struct product *product;
	bool is_exact;
	autofree struct error *unknown = subject_find(catalog, changes->name, &subject, &is_exact);
	if (!unknown)
		unknown = find_part(changes, catalog, NULL, &subject, &part);
	if (unknown)
		return NULL;
	struct variant variant = project_variant(&subject);
	return build_product(part, &variant, &product);
}

struct error *changes_prepare(struct changes *changes, const struct catalog *catalog)
{
	if (changes->name)
		return prepare_named(changes, catalog);
	CLEANUP(name_index_free) struct name_index residents = name_index_of(catalog, NULL);
	TRY(list_parts(changes, catalog, &residents));
	/* Which part of a rebuilt file is for which module is only known from their images. */
	return changes->part_count && changes->file->kind != BUILD_BUNDLE
		       ? compile_part(*changes->parts, &residents)
		       : NULL;
}

/* An image that cannot be fetched is an error only once it is needed. */
static void fetch_modules(struct snapshot *snapshot, struct name_range range)
{
	for (const struct named *item = range.begin; item != range.end; item++)
		free(snapshot_fetch(snapshot, item->subject.module));
}

static void resolve_named(const char *name, struct snapshot *snapshot)
{
	struct subject subject;
	bool is_exact;
	autofree struct error *unknown =
		subject_find(&snapshot->catalog, name, &subject, &is_exact);
	if (unknown)
		return;
	free(snapshot_fetch(snapshot, subject.module));
	if (is_exact)
		return;
	autofree char *stable = stable_name(subject.name);
	autofree char *bare = bare_name(stable);
	CLEANUP(name_index_free)
	struct name_index residents = name_index_of(&snapshot->catalog, bare);
	fetch_modules(snapshot, name_index_find(&residents, bare, stable));
}

void changes_resolve(const struct changes *changes, struct snapshot *snapshot)
{
	if (changes->name) {
		resolve_named(changes->name, snapshot);
		return;
	}
	CLEANUP(name_index_free)
	struct name_index residents = name_index_of(&snapshot->catalog, NULL);
	for (size_t part = 0; part < changes->part_count; part++)
		for (size_t i = 0; i < changes->parts[part]->names.count; i++)
			fetch_modules(snapshot, residents_for(changes->parts[part], i, &residents));
}

static void warn_of_unloaded(struct project *project, const struct named *resident)
{
	if (resident->is_kernel && project->settings.waits)
		return;
	project_warn(project,
		     "%s is not loaded yet, and will start with its old code; replace it after its "
		     "first launch",
		     resident->stable);
}

/* The file's host code is not checked when a shape is given, since the shape defines the launch. */
static struct error *check_launch_code(const struct project *project, const struct subject *subject,
				       struct build *build, const char *from)
{
	if (subject_is_kernel(subject) && (!shape_text_is_empty(&project->settings.shape) ||
					   reshape_is_stated(build, from ? from : subject->name)))
		return NULL;
	return launch_code_check(project->settings.host_changes, subject);
}

static struct error *add_named_subject(struct changes *changes, struct project *project,
				       const struct subject *subject)
{
	struct snapshot *snapshot = &project->snapshot;
	struct build *part;
	if (project->settings.only && subject_address(subject) != project->settings.only)
		return NULL;
	TRY(find_part(changes, &snapshot->catalog, snapshot, subject, &part));
	open_part(changes, part);
	if (!changes->from)
		TRY(lambdas_check(project, subject, part));
	TRY(check_launch_code(project, subject, part, changes->from));
	return project_add(project, subject, part, changes->from, &project->settings.shape);
}

static struct error *choose_named(struct changes *changes, struct project *project,
				  const struct subject *subject, struct name_range residents,
				  struct choice *ret)
{
	struct variant variant = project_variant(subject);
	autofree struct build **parts = NULL;
	size_t count;
	TRY(bundle_parts(changes->file, &project->snapshot.catalog, &parts, &count));
	for (size_t i = 0; i < count; i++) {
		struct definitions *definitions = open_part(changes, parts[i]);
		definitions->from = changes->from;
		TRY(definitions_list_kernels(definitions, &variant));
		TRY(namesakes_choose(project, definitions, residents, true, ret));
	}
	return NULL;
}

static struct error *add_namesakes(struct changes *changes, struct project *project,
				   const struct subject *subject)
{
	autofree char *stable = stable_name(subject->name);
	autofree char *bare = bare_name(stable);
	CLEANUP(name_index_free)
	struct name_index residents = name_index_of(&project->snapshot.catalog, bare);
	CLEANUP(choice_free) struct choice choice = { 0 };
	struct name_range range = name_index_find(&residents, bare, stable);
	size_t jobs = project->job_count;
	const struct resident_module *resident_module;
	TRY(project_resident_module(project, subject->module, &resident_module));
	if (range.end - range.begin > 1 || evidence_is_internal(resident_module, subject))
		TRY(choose_named(changes, project, subject, range, &choice));
	if (!choice.count)
		return add_named_subject(changes, project, subject);
	for (size_t i = 0; i < choice.count; i++) {
		if (choice.items[i]->loaded)
			TRY(add_named_subject(changes, project, &choice.items[i]->subject));
		else
			warn_of_unloaded(project, choice.items[i]);
	}
	if (project->job_count > jobs)
		return NULL;
	return error_new(
		ERR_NOT_LOADED,
		"the %s of %s is not on the GPU yet, since CUDA loads a kernel at its first "
		"launch, and the loaded kernel of that name seems to be another file's; wait for "
		"that launch, or give an address",
		stable, changes->file->path);
}

static struct error *add_named(struct changes *changes, struct project *project)
{
	struct subject subject;
	bool is_exact;
	struct error *err =
		subject_find(&project->snapshot.catalog, changes->name, &subject, &is_exact);
	if (err && err->code == ERR_NO_KERNEL)
		return error_first(
			inlined_explain(&project->snapshot, changes->name),
			error_prefix(
				err,
				"no device function has that name, unless it was inlined, and "));
	TRY(err);
	return is_exact ? add_named_subject(changes, project, &subject)
			: add_namesakes(changes, project, &subject);
}

static struct error *add_if_changed(struct project *project, const struct subject *subject,
				    struct build *build)
{
	const struct patch *patch = subject_patch(&project->snapshot.patches, subject);
	bool changed;
	TRY(subject_differs(project, subject, build, patch, &changed));
	if (!changed)
		return NULL;
	autofree struct error *refused = lambdas_check(project, subject, build);
	if (!refused)
		refused = check_launch_code(project, subject, build, NULL);
	/* The code as loaded suits the program's launches, whatever the file's host code says. */
	if (refused && patch)
		TRY(subject_differs(project, subject, build, NULL, &changed));
	if (!refused || !changed)
		return project_add(project, subject, build, NULL, &project->settings.shape);
	autofree char *title = stable_name(subject->name);
	project_refuse(project, title, TAKE(refused));
	return NULL;
}

static struct error *add_resident(struct project *project, const struct definitions *definitions,
				  const struct named *resident)
{
	struct subject subject = definitions_subject(definitions, resident);
	struct variant variant = project_variant(&subject);
	const struct product *product;
	bool changed = true;
	if (!resident->loaded) {
		free(subject_differs(project, &subject, definitions->build, NULL, &changed));
		if (changed)
			warn_of_unloaded(project, resident);
		return NULL;
	}
	TRY(build_product(definitions->build, &variant, &product));
	TRY(initial_values_check(project, &subject, product));
	return add_if_changed(project, &subject, definitions->build);
}

static bool any_needed(const struct definitions *definitions, struct name_range range)
{
	for (const struct named *item = range.begin; item != range.end; item++)
		if (is_needed(definitions, item))
			return true;
	return false;
}

/* Sets *home to a module in which the file has something that is loaded. */
static struct error *add_definition(struct project *project, const struct definitions *definitions,
				    struct name_range range, const struct module **home)
{
	CLEANUP(choice_free) struct choice choice = { 0 };
	if (!range.begin || !any_needed(definitions, range))
		return NULL;
	struct error *err = namesakes_choose(project, definitions, range, false, &choice);
	if (err && err->code == ERR_AMBIGUOUS) {
		project_refuse(project, range.begin->stable, err);
		return NULL;
	}
	TRY(err);
	for (size_t i = 0; i < choice.count; i++) {
		const struct named *resident = choice.items[i];
		if (!is_needed(definitions, resident))
			continue;
		TRY(add_resident(project, definitions, resident));
		if (resident->loaded && (!*home || resident->is_kernel))
			*home = resident->subject.module;
	}
	return NULL;
}

static struct error *add_part(struct project *project, const struct definitions *definitions,
			      const struct name_index *residents, bool *matched)
{
	const struct module *home = NULL;
	size_t jobs = project->job_count;
	for (size_t i = 0; i < definitions->names.count; i++)
		TRY(add_definition(project, definitions, residents_for(definitions, i, residents),
				   &home));
	TRY(unmatched_report(project, definitions, residents));
	if (home)
		unmatched_report_module(project, definitions, residents, home,
					project->job_count > jobs);
	*matched |= home != NULL;
	if (definitions->names.count || !definitions->variant.arch)
		return NULL;
	const struct product *product;
	autofree struct error *unknown =
		build_product(definitions->build, &definitions->variant, &product);
	return unknown ? NULL : initial_values_search(project, product);
}

static struct error *nothing_matches(const struct project *project, const char *path)
{
	autofree char *in_resident_module =
		project->settings.host_changes ? host_changes_any(project->settings.host_changes)
					       : NULL;
	autofree char *notes = xstrdup("");
	for (size_t i = 0; i < project->warnings.count; i++)
		append_text(&notes, "\n%s", project->warnings.items[i]);
	if (in_resident_module)
		return error_new(ERR_NO_KERNEL,
				 "%s, and %s now defines nothing that the program has loaded; undo "
				 "that change, or restart the program%s",
				 in_resident_module, path, notes);
	return error_new(ERR_NO_KERNEL,
			 "%s defines nothing that the program has loaded; compare its names and "
			 "parameters with cudaliv kernels --loaded%s",
			 path, notes);
}

struct error *changes_add(struct changes *changes, struct project *project)
{
	const struct catalog *catalog = &project->snapshot.catalog;
	reshape_warn_of_strays(changes->file, &project->warnings);
	if (changes->name)
		return add_named(changes, project);
	CLEANUP(name_index_free) struct name_index residents = name_index_of(catalog, NULL);
	bool matched = false;
	TRY(list_parts(changes, catalog, &residents));
	for (size_t i = 0; i < changes->part_count; i++)
		TRY(add_part(project, changes->parts[i], &residents, &matched));
	for (size_t i = 1; !shape_text_is_empty(&project->settings.shape) && i < project->job_count;
	     i++)
		if (strcmp(project->jobs[i].title, project->jobs->title) != 0)
			return error_new(
				ERR_INVALID_PARAMS,
				"the shape would be that of both %s and %s; name one kernel, "
				"or put each shape in a comment above its kernel",
				project->jobs->title, project->jobs[i].title);
	return matched || project->refusal_count ? NULL
						 : nothing_matches(project, changes->file->path);
}
