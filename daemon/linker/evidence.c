#include "linker/evidence.h"

#include <dirent.h>
#include <libgen.h>
#include <unistd.h>

#include "base/file.h"

static bool is_internal(const struct resident_module *resident_module,
			const struct function *function)
{
	uint32_t symbol = resident_module->compiled.cubin
				  .functions[function - resident_module->module->functions]
				  .symbol;
	return has_internal_name(function->elf.name) ||
	       (function->elf.is_kernel && symbol < resident_module->compiled.symbol_count &&
		resident_module->compiled.symbols[symbol].is_local);
}

bool evidence_is_internal(const struct resident_module *resident_module,
			  const struct subject *subject)
{
	return subject->function ? is_internal(resident_module, subject->function)
				 : has_internal_name(subject->name);
}

/* Whether the kernel may be in a module because of a header that its file includes. */
static bool is_shared(const struct sources *sources, const char *name, bool is_kernel)
{
	autofree char *bare = bare_name(name);
	unsigned definers =
		is_kernel ? sources_define_kernel(sources, bare) : sources_define(sources, bare);
	return definers & DEFINED_IN_HEADER || (!definers && is_template_instance(name));
}

static bool is_known(const struct definitions *definitions, struct function *kernel)
{
	const struct named *definition = definitions_find(definitions, kernel);
	return definition && !definition->added;
}

static bool is_unique(const struct definitions *definitions,
		      const struct resident_module *resident_module, struct function *kernel)
{
	const char *name = function_demangled(kernel);
	return !is_internal(resident_module, kernel) && !is_template_instance(name) &&
	       !is_shared(&definitions->sources, name, true);
}

static struct overlap find_overlap(struct project *project, const struct definitions *definitions,
				   const struct resident_module *resident_module)
{
	const struct module *module = resident_module->module;
	struct overlap overlap = { definitions->build, resident_module };
	for (size_t i = 0; i < project->overlap_count; i++)
		if (project->overlaps[i].build == overlap.build &&
		    project->overlaps[i].resident_module == resident_module)
			return project->overlaps[i];
	for (struct function *kernel = module->functions;
	     kernel < module->functions + module->function_count; kernel++) {
		bool known = kernel->elf.is_kernel && is_known(definitions, kernel);
		overlap.in_module += kernel->elf.is_kernel;
		overlap.in_both += known;
		overlap.unique += known && is_unique(definitions, resident_module, kernel);
	}
	for (size_t i = 0; i < definitions->names.count; i++)
		overlap.in_file +=
			definitions->names.items[i].is_kernel && !definitions->names.items[i].added;
	return *APPEND(project->overlaps, project->overlap_count) = overlap;
}

static const char *find_sibling(const struct subject *subject)
{
	const struct module *module = subject->module;
	for (struct function *kernel = module->functions;
	     kernel < module->functions + module->function_count; kernel++)
		if (kernel->elf.is_kernel && kernel != subject->function)
			return function_demangled(kernel);
	return NULL;
}

/* The resident function itself is no evidence, so it is left out of each count. */
static void compare_kernels(const struct definitions *definitions, struct overlap overlap,
			    const struct named *resident, struct evidence *evidence)
{
	struct function *kernel = resident->subject.function;
	bool known = resident->is_kernel && is_known(definitions, kernel);
	bool in_file =
		resident->is_kernel && (known || !name_index_like(&definitions->names, resident));
	struct name_range alike = name_index_find(&definitions->names, resident->bare, NULL);
	evidence->known = overlap.in_both - known;
	evidence->unknown = overlap.in_module - resident->is_kernel - evidence->known;
	evidence->knows_external =
		overlap.unique > (known && is_unique(definitions, overlap.resident_module, kernel));
	evidence->file_has_more =
		overlap.in_file > evidence->known + (in_file && alike.begin != alike.end);
	evidence->sibling = find_sibling(&resident->subject);
}

static void compare_with_source(const struct definitions *definitions, const struct named *resident,
				struct evidence *evidence)
{
	const struct sources *sources = &definitions->sources;
	struct source_origin origin = evidence->origin;
	for (size_t i = 0; origin.file && i < sources->paths.count; i++)
		evidence->file_fit =
			MAX(evidence->file_fit, path_fit(origin.file, sources->paths.items[i]));
	/* The sources leave out the system's headers. */
	evidence->other_file =
		origin.file && !evidence->file_fit && sources_define(sources, resident->bare);
	evidence->same_id = origin.id && file_id_matches(origin.id, definitions->build->path);
	evidence->other_id = origin.id && !evidence->same_id && !evidence->is_shared;
}

/* PTX and cubins have the same evidence on their sources as the resident code. */
static void compare_with_compiled(const struct definitions *definitions,
				  const struct named *resident, struct evidence *evidence)
{
	struct variant variant = project_variant(&resident->subject);
	const struct product *product;
	autofree struct error *unknown = build_product(definitions->build, &variant, &product);
	if (unknown)
		return;
	CLEANUP(origins_free) struct origins origins = origins_read(&product->object);
	struct source_origin old = evidence->origin, new = origin_of(&origins, resident->mangled);
	if (old.file && new.file) {
		evidence->file_fit = path_fit(old.file, new.file);
		evidence->other_file = !evidence->file_fit;
	}
	if (old.id && new.id) {
		evidence->same_id = !strcmp(file_id_name(old.id), file_id_name(new.id));
		evidence->other_id = !evidence->same_id && !evidence->is_shared;
	}
}

struct error *evidence_of(struct project *project, const struct definitions *definitions,
			  const struct named *resident, struct evidence *ret)
{
	const struct subject *subject = &resident->subject;
	const struct resident_module *resident_module;
	TRY(project_resident_module(project, subject->module, &resident_module));
	*ret = (struct evidence){ origin_of(&resident_module->origins, subject->name),
				  evidence_is_internal(resident_module, subject),
				  is_shared(&definitions->sources, resident->stable,
					    resident->is_kernel) };
	if (!resident_module->origins.several)
		compare_kernels(definitions, find_overlap(project, definitions, resident_module),
				resident, ret);
	if (definitions->build->kind != BUILD_SOURCE)
		compare_with_compiled(definitions, resident, ret);
	else
		compare_with_source(definitions, resident, ret);
	return NULL;
}

bool evidence_is_close(const struct evidence *evidence)
{
	return !evidence_is_foreign(evidence) &&
	       (evidence->file_fit || evidence->same_id || evidence->known);
}

bool evidence_is_foreign(const struct evidence *evidence)
{
	/* A file that has the module's external kernels is its source, or a copy of that. */
	if (evidence->file_fit || evidence->knows_external)
		return false;
	if (evidence->other_file || evidence->other_id)
		return true;
	return !evidence->same_id && !evidence->is_shared && !evidence->known &&
	       evidence->unknown && evidence->file_has_more;
}

/*
 * Finds the source at the path in the line table, or else in the folder of `beside`. Returns NULL
 * if it is not found.
 */
static char *find_source(struct source_origin origin, const char *beside)
{
	if (origin.file && !access(origin.file, R_OK))
		return xstrdup(origin.file);
	autofree char *copy = xstrdup(beside);
	const char *folder = dirname(copy);
	DIR *listing = opendir(folder);
	char *found = NULL;
	for (const struct dirent *entry; listing && !found && (entry = readdir(listing));) {
		autofree char *path = path_under(folder, entry->d_name);
		if (origin.file ? path_fit(origin.file, path)
				: origin.id && file_id_matches(origin.id, path))
			found = TAKE(path);
	}
	if (listing)
		closedir(listing);
	return found;
}

bool evidence_is_other_source(const struct evidence *evidence,
			      const struct definitions *definitions)
{
	if (evidence->file_has_more && evidence->unknown && !evidence->known)
		return true;
	autofree char *path = find_source(evidence->origin, definitions->build->path);
	return path && sources_have_other_host_code(&definitions->sources, path);
}

char *evidence_describe(const struct evidence *evidence)
{
	struct source_origin origin = evidence->origin;
	char *text = NULL;
	if (origin.file)
		append_text(&text, "from %s", origin.file);
	if (origin.id && !(origin.file && file_id_matches(origin.id, origin.file)))
		append_text(&text, "%s %s", text ? " in" : "from", file_id_name(origin.id));
	if (evidence->sibling)
		append_text(&text, "%sbeside %.200s", text ? ", " : "", evidence->sibling);
	return text;
}
