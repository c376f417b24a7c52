#include "linker/lambdas.h"

#include <inttypes.h>

#include "cubin/encode.h"
#include "linker/name_index.h"

/* Lists the kernels that are instantiated with a lambda of the function `scope`. */
static struct name_index list_kernels(const struct object *object, const char *scope)
{
	struct name_index index = { 0 };
	for (size_t i = 0; i < object->cubin.function_count; i++) {
		const struct cubin_function *kernel = &object->cubin.functions[i];
		bool unnamed = strstr(kernel->name, "Ul") || strstr(kernel->name, "Ut");
		autofree char *name =
			kernel->is_kernel && unnamed ? stable_name(kernel->name) : NULL;
		autofree char *own = name ? lambda_scope(name) : NULL;
		if (own && !strcmp(own, scope))
			name_index_add(&index, kernel->name, true);
	}
	name_index_sort(&index);
	return index;
}

struct bag {
	uint64_t *items; /* sorted */
	size_t count;
};

static void bag_free(struct bag *bag)
{
	free(bag->items);
}

static int compare(const void *one, const void *other)
{
	uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;
	return (a > b) - (a < b);
}

/*
 * Makes a multiset with two items for each instruction: the opcode alone, which survives a change
 * of registers, and the opcode with its operands.
 */
static struct bag bag_of(const struct object *object, const char *name)
{
	const struct section *code = &object->sections[object_section_of(object, name)];
	struct bag bag = { 0 };
	for (uint64_t at = 0; at + sizeof(word_t) <= code->size; at += sizeof(word_t)) {
		word_t word = word_load(code->data + at);
		if (word_opcode(word) == NOP_OPCODE)
			continue;
		*APPEND(bag.items, bag.count) = word_opcode(word);
		*APPEND(bag.items, bag.count) = word_get(word, 0, 64) ^ word_get(word, 64, 32)
										<< 24;
	}
	if (bag.count)
		qsort(bag.items, bag.count, sizeof *bag.items, compare);
	return bag;
}

/* Counts the items that are only in `one` or only in the bag of the function `name`. */
static size_t distance(const struct bag *one, const struct object *object, const char *name)
{
	CLEANUP(bag_free) struct bag other = bag_of(object, name);
	size_t common = 0;
	for (size_t a = 0, b = 0; a < one->count && b < other.count;) {
		int order = compare(&one->items[a], &other.items[b]);
		common += !order;
		a += order <= 0;
		b += order >= 0;
	}
	return one->count + other.count - 2 * common;
}

struct versions {
	const struct object *old, *new;
	struct name_index before, after;
};

static void versions_free(struct versions *versions)
{
	name_index_free(&versions->before);
	name_index_free(&versions->after);
}

static bool same_kernels(const struct versions *versions)
{
	for (size_t i = 0; i < versions->before.count; i++)
		if (!name_index_like(&versions->after, &versions->before.items[i]))
			return false;
	for (size_t i = 0; i < versions->after.count; i++)
		if (!name_index_like(&versions->before, &versions->after.items[i]))
			return false;
	return true;
}

/*
 * Whether the code that `from` has under the name is far closer to what `to` has under another name
 * than under this one, and that other kernel has changed too.
 */
static bool has_moved(const struct name_index *kernels, const struct object *from,
		      const struct object *to, const char *name)
{
	CLEANUP(bag_free) struct bag code = bag_of(from, name);
	size_t own = distance(&code, to, name);
	for (size_t i = 0; i < kernels->count; i++) {
		const char *other = kernels->items[i].mangled;
		if (2 * distance(&code, to, other) >= own)
			continue;
		CLEANUP(bag_free) struct bag theirs = bag_of(from, other);
		if (distance(&theirs, to, other))
			return true;
	}
	return false;
}

static struct error *refuse(const struct subject *subject, const struct versions *versions,
			    const char *name, const char *change)
{
	enum { MOST_SHOWN = 12 };
	autofree char *list = NULL;
	for (size_t i = 0; i < MIN(versions->after.count, MOST_SHOWN); i++)
		append_text(&list, "\n  %.400s", versions->after.items[i].stable);
	return error_new(ERR_AMBIGUOUS,
			 "%.400s is not replaced: lambdas are known by their order, and %s; undo "
			 "that, restart the program, or say which is its new code with cudaliv "
			 "replace %#" PRIx64 " FILE --from NAME:%s",
			 name, change, subject_address(subject), list ? list : "");
}

struct error *lambdas_check(struct project *project, const struct subject *subject,
			    struct build *build)
{
	autofree char *name = stable_name(subject->name);
	autofree char *scope = subject_is_kernel(subject) ? lambda_scope(name) : NULL;
	struct variant variant = project_variant(subject);
	const struct product *product;
	const struct resident_module *resident_module;
	if (!scope)
		return NULL;
	TRY(build_product(build, &variant, &product));
	TRY(project_resident_module(project, subject->module, &resident_module));
	CLEANUP(versions_free)
	struct versions versions = { &resident_module->compiled, &product->object,
				     list_kernels(&resident_module->compiled, scope),
				     list_kernels(&product->object, scope) };
	if (!object_symbol(versions.new, subject->name))
		return NULL;
	if (!same_kernels(&versions))
		return refuse(subject, &versions, name,
			      "the enclosing function has gained, lost or moved a lambda");
	if (has_moved(&versions.before, versions.new, versions.old, subject->name) ||
	    has_moved(&versions.before, versions.old, versions.new, subject->name))
		return refuse(subject, &versions, name,
			      "the lambdas of the enclosing function seem to have moved");
	return NULL;
}
