#include "linker/definitions.h"

#include "linker/bundle.h"
#include "linker/pick.h"
#include "linker/variant.h"

struct definitions definitions_open(struct build *file, struct build *build)
{
	return (struct definitions){ file, build, sources_read(build) };
}

void definitions_free(struct definitions *definitions)
{
	sources_free(&definitions->sources);
	name_index_free(&definitions->names);
	instances_free(&definitions->instances);
}

static struct error *add_names(struct definitions *definitions, const struct variant *variant,
			       enum symbol_kind kind)
{
	CLEANUP(words_free) struct words names = { 0 };
	TRY(build_names(definitions->build, variant, kind, &names));
	for (size_t i = 0; i < names.count; i++)
		if (kind == SYMBOL_KERNEL || !is_literal(names.items[i]))
			name_index_add(&definitions->names, names.items[i], kind == SYMBOL_KERNEL);
	name_index_sort(&definitions->names);
	return NULL;
}

struct error *definitions_list_kernels(struct definitions *definitions,
				       const struct variant *variant)
{
	name_index_free(&definitions->names);
	return add_names(definitions, variant, SYMBOL_KERNEL);
}

/*
 * Ranks a resident function's module by the newest architecture, then by whether the sources define
 * or mention the function, then by an "a" or "f" target.
 */
static uint64_t rank(const struct sources *sources, const struct named *resident)
{
	const struct module *module = resident->subject.module;
	unsigned closeness = sources_define(sources, resident->bare)
				     ? 2
				     : sources_mention(sources, resident->bare);
	return (uint64_t)module->arch << 8 | closeness << 1 | (closeness && module->specific);
}

/*
 * Guesses which variant to compile. The file's names are unknown until it has compiled, and
 * compiling may need the architecture-specific features of its module.
 */
static struct variant guess_variant(const struct sources *sources,
				    const struct name_index *residents)
{
	const struct named *best = NULL;
	for (const struct named *item = residents->items;
	     item < residents->items + residents->count; item++)
		if (item->loaded && (!best || rank(sources, item) > rank(sources, best)))
			best = item;
	if (!best)
		return (struct variant){ 0 };
	return sources_mention(sources, best->bare)
		       ? variant_of(best->subject.module)
		       : (struct variant){ best->subject.module->arch };
}

/* Device functions take a compilation of their own, which most files can do without. */
static bool may_define_functions(const struct definitions *definitions,
				 const struct name_index *residents)
{
	if (definitions->build->kind != BUILD_SOURCE)
		return true;
	for (const struct named *item = residents->items;
	     item < residents->items + residents->count; item++)
		if (item->loaded && !item->is_kernel &&
		    sources_mention(&definitions->sources, item->bare))
			return true;
	return false;
}

const struct named *definitions_find(const struct definitions *definitions,
				     struct function *function)
{
	autofree char *stable = without_inline_namespaces(function_demangled(function));
	autofree char *bare = bare_name(stable);
	return name_index_like(&definitions->names,
			       &(struct named){ .stable = stable, .bare = bare });
}

bool definitions_have_template(const struct definitions *definitions, const struct named *resident)
{
	return resident->is_kernel &&
	       sources_define_kernel(&definitions->sources, resident->bare) &&
	       is_template_instance(resident->stable);
}

/* The resident kernel that a definition replaces. If two match equally well, neither is chosen. */
struct claim {
	const struct named *resident;
	enum signature_match match;
};

static void add_claim(struct claim *claim, const struct named *definition,
		      const struct named *resident)
{
	enum signature_match match = signature_match_of(definition->stable, resident->stable);
	if (match > claim->match)
		*claim = (struct claim){ resident, match };
	else if (match == claim->match && claim->resident &&
		 strcmp(claim->resident->stable, resident->stable) != 0)
		claim->resident = NULL;
}

static bool has_new_kernel(struct name_range range, const struct name_index *residents)
{
	for (const struct named *item = range.begin; item != range.end; item++)
		if (item->is_kernel && !name_index_like(residents, item))
			return true;
	return false;
}

/* Indexes each kernel whose signature has changed under the name by which the program knows it. */
static void adopt_names(struct definitions *definitions, const struct name_index *residents)
{
	struct name_index *names = &definitions->names;
	autofree struct claim *claims = xcalloc(names->count + 1, sizeof *claims);
	for (struct name_range own = { .end = names->items };
	     names->count && own.end < names->items + names->count;) {
		own = name_index_find(names, own.end->bare, NULL);
		if (!has_new_kernel(own, residents))
			continue;
		struct name_range range = name_index_find(residents, own.begin->bare, NULL);
		for (const struct named *item = range.begin; item != range.end; item++) {
			const struct named *found =
				item->is_kernel && !name_index_like(names, item)
					? pick_successor(definitions->build, names, &item->subject,
							 false)
					: NULL;
			if (found && !name_index_like(residents, found))
				add_claim(&claims[found - names->items], found, item);
		}
	}
	for (size_t i = 0; i < names->count; i++) {
		if (!claims[i].resident)
			continue;
		free(names->items[i].stable);
		names->items[i].stable = xstrdup(claims[i].resident->stable);
		names->items[i].succeeds = true;
	}
	name_index_sort(names);
}

/* Whether the file itself has the instance, with whatever parameters. */
static bool has_instance(const struct definitions *definitions, const char *name)
{
	autofree char *bare = bare_name(name);
	struct name_range range = name_index_find(&definitions->names, bare, NULL);
	for (const struct named *item = range.begin; item != range.end; item++)
		if (signature_match_of(item->stable, name) >= SAME_BUT_PARAMETERS)
			return true;
	return false;
}

/*
 * Compiles the instances. An instance whose template now has other parameters is tried again
 * without a parameter list.
 */
static struct error *compile_instances(struct definitions *definitions,
				       const struct variant *variant, struct words *kernels)
{
	struct instances *instances = &definitions->instances;
	bool again = false;
	TRY(instances_compile(instances, definitions->build, *variant, kernels));
	for (struct instance *item = instances->items; item < instances->items + instances->count;
	     item++) {
		if (!pick_may_retry_instance(item->failure) ||
		    has_instance(definitions, item->name))
			continue;
		free(TAKE(item->failure));
		free(item->line);
		item->line = pick_instance_line(item->name);
		again = true;
	}
	if (!again)
		return NULL;
	words_cut(kernels, 0);
	return instances_compile(instances, definitions->build, *variant, kernels);
}

/*
 * Adds the loaded instances of the file's own templates. Templates of included headers are left
 * out, because another file may compile them with other macros.
 */
static struct error *add_instances(struct definitions *definitions, const struct variant *variant,
				   const struct name_index *residents)
{
	struct instances *instances = &definitions->instances;
	CLEANUP(words_free) struct words kernels = { 0 };
	CLEANUP(name_index_free) struct name_index all = { 0 };
	for (const struct named *item = residents->items;
	     item < residents->items + residents->count; item++)
		if (item->loaded && definitions_have_template(definitions, item) &&
		    sources_define_kernel(&definitions->sources, item->bare) & DEFINED_IN_FILE &&
		    !name_index_like(&definitions->names, item) &&
		    !instances_find(instances, item->stable))
			instances_add(instances, item->stable);
	TRY(compile_instances(definitions, variant, &kernels));
	for (size_t i = 0; i < kernels.count; i++)
		name_index_add(&all, kernels.items[i], true);
	for (size_t i = 0; i < all.count; i++)
		all.items[i].added = !name_index_like(&definitions->names, &all.items[i]);
	for (size_t i = 0; i < all.count; i++)
		if (all.items[i].added)
			name_index_add(&definitions->names, all.items[i].mangled, true)->added =
				true;
	name_index_sort(&definitions->names);
	return NULL;
}

struct error *definitions_list(struct definitions *definitions, const struct name_index *residents)
{
	struct variant variant = guess_variant(&definitions->sources, residents);
	if (!variant.arch)
		return NULL;
	definitions->variant = variant;
	TRY(definitions_list_kernels(definitions, &variant));
	TRY(add_instances(definitions, &variant, residents));
	adopt_names(definitions, residents);
	variant.separate = true;
	return may_define_functions(definitions, residents)
		       ? add_names(definitions, &variant, SYMBOL_FUNCTION)
		       : NULL;
}

struct subject definitions_subject(const struct definitions *definitions,
				   const struct named *resident)
{
	const struct named *definition = name_index_like(&definitions->names, resident);
	struct subject subject = resident->subject;
	if (definition && definition->added)
		subject.instance = definitions->instances.text;
	return subject;
}

struct error *definitions_are_for(const struct definitions *definitions, struct snapshot *snapshot,
				  const struct named *resident, bool *ret)
{
	struct build *part = NULL;
	autofree struct error *err = bundle_part_for(
		definitions->file, &snapshot->catalog, snapshot, resident->subject.module,
		definitions->from ? definitions->from : resident->mangled, &part);
	*ret = !err && part == definitions->build;
	return err && err->code != ERR_NO_KERNEL && err->code != ERR_INCOMPATIBLE ? TAKE(err)
										  : NULL;
}
