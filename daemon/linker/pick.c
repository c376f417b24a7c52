#include "linker/pick.h"

#include "engine/names.h"
#include "linker/instances.h"
#include "linker/sources.h"

/* The one name that the text stands for, as it would among a program's kernels; else NULL. */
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
	return error_new(
		ERR_NO_KERNEL, "%s has no %s %s%s%s", build->path,
		subject_is_kernel(subject) ? "kernel" : "function", wanted,
		list ? "; give it that name and those parameters, or pick one of these with --from:"
		     : "; define it there, and not as static or inline",
		list ? list : "");
}

static bool is_defined(const struct build *build, const char *name)
{
	CLEANUP(sources_free) struct sources sources = sources_read(build);
	autofree char *bare = bare_name(name);
	return sources_define(&sources, bare);
}

struct error *pick_for_subject(struct build *build, struct variant *variant,
			       const struct subject *subject, const char *from, struct pick *ret)
{
	autofree struct error *err = find_name(build, variant, subject, from, &ret->name);
	autofree char *name = stable_name(subject->name);
	if (!err || err->code != ERR_NO_KERNEL || from || build->kind != BUILD_SOURCE ||
	    !(ret->instance = instance_line(name, subject_is_kernel(subject))))
		return TAKE(err);
	variant->instance = ret->instance;
	autofree struct error *again = find_name(build, variant, subject, from, &ret->name);
	if (!again)
		return NULL;
	return again->code == ERR_COMPILE && is_defined(build, name) ? TAKE(again) : TAKE(err);
}

void pick_free(struct pick *pick)
{
	free(pick->name);
	free(pick->instance);
}
