#include "linker/pick.h"

#include "engine/names.h"
#include "linker/instances.h"
#include "linker/reshape.h"
#include "linker/sources.h"

/* Returns the one name that `text` matches, by the rules for a program's kernels, or else NULL. */
static char *typed_name(const struct words *names, const char *text)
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

static char *closest_name(const struct words *names, const char *mangled)
{
	enum name_match best = NAMES_DIFFER;
	const char *found = NULL;
	for (size_t i = 0; i < names->count; i++) {
		enum name_match match = name_match_of(names->items[i], mangled);
		found = match > best ? names->items[i] : found;
		best = MAX(best, match);
	}
	return found ? xstrdup(found) : NULL;
}

static bool module_has(const struct module *module, const char *mangled)
{
	for (size_t i = 0; i < module->function_count; i++)
		if (same_name(module->functions[i].elf.name, mangled))
			return true;
	return false;
}

const struct named *pick_successor(struct build *build, const struct name_index *names,
				   const struct subject *subject, bool has_args)
{
	autofree char *stable = stable_name(subject->name);
	autofree char *bare = bare_name(stable);
	struct name_range range = name_index_find(names, bare, NULL);
	enum signature_match best = SIGNATURES_DIFFER;
	const struct named *found = NULL;
	for (const struct named *item = range.begin; item != range.end; item++) {
		enum signature_match match = signature_match_of(item->stable, stable);
		if (!item->is_kernel || !match || match < best ||
		    module_has(subject->module, item->mangled) ||
		    (match < SAME_BUT_QUALIFIERS && !has_args &&
		     !reshape_states_args(build, item->mangled)))
			continue;
		found = match > best ? item : NULL;
		best = match;
	}
	return found;
}

static char *successor_name(struct build *build, const struct words *kernels,
			    const struct subject *subject, bool has_args)
{
	CLEANUP(name_index_free) struct name_index names = { 0 };
	for (size_t i = 0; i < kernels->count; i++)
		name_index_add(&names, kernels->items[i], true);
	name_index_sort(&names);
	const struct named *found = pick_successor(build, &names, subject, has_args);
	return found ? xstrdup(found->mangled) : NULL;
}

const char *pick_in_object(struct build *build, const struct object *object,
			   const struct subject *subject)
{
	CLEANUP(words_free) struct words kernels = { 0 };
	uint32_t own = object_symbol(object, subject->name);
	if (!subject_is_kernel(subject) ||
	    (own && same_name(object->symbols[own].name, subject->name)))
		return own ? object->symbols[own].name : subject->name;
	for (size_t i = 0; i < object->cubin.function_count; i++)
		if (object->cubin.functions[i].is_kernel)
			words_add(&kernels, "%s", object->cubin.functions[i].name);
	autofree char *name = successor_name(build, &kernels, subject, false);
	return name ? cubin_find(&object->cubin, name)->name : subject->name;
}

static struct error *find_name(struct build *build, const struct variant *variant,
			       const struct subject *subject, const char *from, char **ret)
{
	CLEANUP(words_free) struct words names = { 0 };
	TRY(build_names(build, variant,
			subject_is_kernel(subject) ? SYMBOL_KERNEL : SYMBOL_FUNCTION, &names));
	autofree char *wanted = from ? xstrdup(from) : stable_name(subject->name);

	autofree char *list = NULL;
	*ret = closest_name(&names, from ? from : subject->name);
	if (!*ret && from)
		*ret = typed_name(&names, from);
	if (*ret)
		return NULL;
	for (size_t i = 0; i < MIN(names.count, 12); i++) {
		autofree char *name = stable_name(names.items[i]);
		append_text(&list, "\n  %.400s", name);
	}
	return error_new(ERR_NO_KERNEL, "%s has no %s %s%s%s", build->path,
			 subject_is_kernel(subject) ? "kernel" : "function", wanted,
			 list ? "; give it that name and those parameters, build others with "
				"--args, or pick "
				"one of these with --from:"
			      : "; define it there, and not as static or inline",
			 list ? list : "");
}

static bool is_defined(const struct build *build, const char *name)
{
	CLEANUP(sources_free) struct sources sources = sources_read(build);
	autofree char *bare = bare_name(name);
	return sources_define(&sources, bare);
}

char *pick_instance_line(const char *name)
{
	int length = (int)cut_brackets(name, strlen(name), '(', ')');
	int start = (int)(past_return_type(name) - name);
	autofree char *declared = xasprintf("decltype( %.*s) %.*s", length - start, name + start,
					    length - start, name + start);
	return instance_line(declared, true);
}

bool pick_may_retry_instance(const struct error *failure)
{
	return failure && failure->code == ERR_COMPILE &&
	       strstr(failure->message, "matches the specified type");
}

/* Returns whether a successor was found. */
static bool find_successor(struct build *build, const struct variant *variant,
			   const struct subject *subject, struct pick *ret)
{
	CLEANUP(words_free) struct words names = { 0 };
	if (subject_is_kernel(subject))
		free(build_names(build, variant, SYMBOL_KERNEL, &names));
	ret->name = successor_name(build, &names, subject, ret->has_args);
	return ret->name;
}

/* Takes ownership of `line`, which may be NULL. */
static struct variant with_instance(struct variant variant, char *line, struct pick *pick)
{
	free(pick->instance);
	variant.instance = pick->instance = line;
	return variant;
}

struct error *pick_for_subject(struct build *build, struct variant *variant,
			       const struct subject *subject, const char *from, struct pick *ret)
{
	autofree struct error *err = find_name(build, variant, subject, from, &ret->name);
	if (!err || err->code != ERR_NO_KERNEL || from)
		return TAKE(err);
	autofree char *name = stable_name(subject->name);
	struct variant other = with_instance(
		*variant,
		build->kind == BUILD_SOURCE ? instance_line(name, subject_is_kernel(subject))
					    : NULL,
		ret);
	autofree struct error *again =
		other.instance ? find_name(build, &other, subject, NULL, &ret->name) : NULL;
	if (!ret->name && find_successor(build, variant, subject, ret))
		return NULL;
	if (pick_may_retry_instance(again)) {
		other = with_instance(other, pick_instance_line(name), ret);
		find_successor(build, &other, subject, ret);
	}
	if (ret->name) {
		*variant = other;
		return NULL;
	}
	return again && again->code == ERR_COMPILE && is_defined(build, name) ? TAKE(again)
									      : TAKE(err);
}

void pick_free(struct pick *pick)
{
	free(pick->name);
	free(pick->instance);
}
