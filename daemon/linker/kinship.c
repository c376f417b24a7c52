#include "linker/kinship.h"

static bool is_internal(const struct host *host, const struct function *function)
{
	uint32_t symbol = host->compiled.cubin.functions[function - host->module->functions].symbol;
	return has_internal_name(function->elf.name) ||
	       (function->elf.is_kernel && symbol < host->compiled.symbol_count &&
		host->compiled.symbols[symbol].is_local);
}

bool kinship_is_internal(const struct host *host, const struct subject *subject)
{
	return subject->function ? is_internal(host, subject->function)
				 : has_internal_name(subject->name);
}

/* Whether the kernel may be in a module because of a header that its file includes. */
static bool is_shared(const struct sources *sources, const char *name)
{
	autofree char *bare = bare_name(name);
	unsigned definers = sources_define(sources, bare);
	return definers & DEFINED_IN_HEADER || (!definers && is_template_instance(name));
}

static void compare_kernels(const struct definitions *definitions, const struct host *host,
			    const struct named *resident, struct kinship *kinship)
{
	const struct module *module = host->module;
	size_t own = 0;
	for (struct function *kernel = module->functions;
	     kernel < module->functions + module->function_count; kernel++) {
		if (!kernel->elf.is_kernel || kernel == resident->subject.function)
			continue;
		const char *name = function_demangled(kernel);
		const struct named *definition = definitions_find(definitions, kernel);
		bool known = definition && !definition->added;
		kinship->known += known;
		kinship->unknown += !known;
		kinship->knows_external |=
			known && !kinship->knows_external && !is_internal(host, kernel) &&
			!is_template_instance(name) && !is_shared(&definitions->sources, name);
		kinship->sibling = kinship->sibling ? kinship->sibling : name;
	}
	for (size_t i = 0; i < definitions->names.count; i++) {
		const struct named *item = &definitions->names.items[i];
		own += item->is_kernel && !item->added && strcmp(item->bare, resident->bare) != 0;
	}
	kinship->file_has_more = own > kinship->known;
}

static void compare_with_source(const struct definitions *definitions, const struct named *resident,
				struct kinship *kinship)
{
	const struct sources *sources = &definitions->sources;
	struct source_origin origin = kinship->origin;
	for (size_t i = 0; origin.file && i < sources->paths.count; i++)
		kinship->file_fit =
			MAX(kinship->file_fit, path_fit(origin.file, sources->paths.items[i]));
	/* The sources leave out the system's headers. */
	kinship->other_file =
		origin.file && !kinship->file_fit && sources_define(sources, resident->bare);
	kinship->same_id = origin.id && file_id_matches(origin.id, definitions->build->path);
	kinship->other_id = origin.id && !kinship->same_id && !kinship->is_shared;
}

/* PTX and cubins have the same evidence on their sources as the resident code. */
static struct error *compare_with_compiled(const struct definitions *definitions,
					   const struct named *resident, struct kinship *kinship)
{
	struct variant variant = project_variant(&resident->subject);
	const struct product *product;
	TRY(build_product(definitions->build, &variant, &product));
	CLEANUP(origins_free) struct origins origins = origins_read(&product->object);
	struct source_origin old = kinship->origin, new = origin_of(&origins, resident->mangled);
	if (old.file && new.file) {
		kinship->file_fit = path_fit(old.file, new.file);
		kinship->other_file = !kinship->file_fit;
	}
	if (old.id && new.id) {
		kinship->same_id = !strcmp(file_id_name(old.id), file_id_name(new.id));
		kinship->other_id = !kinship->same_id && !kinship->is_shared;
	}
	return NULL;
}

struct error *kinship_of(struct project *project, const struct definitions *definitions,
			 const struct named *resident, struct kinship *ret)
{
	const struct subject *subject = &resident->subject;
	const struct host *host;
	TRY(project_host(project, subject->module, &host));
	*ret = (struct kinship){ origin_of(&host->origins, subject->name),
				 kinship_is_internal(host, subject),
				 is_shared(&definitions->sources, resident->stable) };
	if (!host->origins.several)
		compare_kernels(definitions, host, resident, ret);
	if (definitions->build->kind != BUILD_SOURCE)
		return compare_with_compiled(definitions, resident, ret);
	compare_with_source(definitions, resident, ret);
	return NULL;
}

bool kinship_is_close(const struct kinship *kinship)
{
	return !kinship_is_foreign(kinship) &&
	       (kinship->file_fit || kinship->same_id || kinship->known);
}

bool kinship_is_foreign(const struct kinship *kinship)
{
	/* A file that has the module's external kernels is its source, or a copy of that. */
	if (kinship->file_fit || kinship->knows_external)
		return false;
	if (kinship->other_file || kinship->other_id)
		return true;
	return !kinship->same_id && !kinship->is_shared && !kinship->known && kinship->unknown &&
	       kinship->file_has_more;
}

char *kinship_describe(const struct kinship *kinship)
{
	struct source_origin origin = kinship->origin;
	char *text = NULL;
	if (origin.file)
		append_text(&text, "from %s", origin.file);
	if (origin.id && !(origin.file && file_id_matches(origin.id, origin.file)))
		append_text(&text, "%s %s", text ? " in" : "from", file_id_name(origin.id));
	if (kinship->sibling)
		append_text(&text, "%sbeside %.200s", text ? ", " : "", kinship->sibling);
	return text;
}
