#include "linker/pick.h"

#include "engine/names.h"

/* The one name that the text stands for, as it would among a program's kernels; else NULL. */
static char *name_match(const struct words *names, const char *text)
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

static struct error *find_name(struct build *build, const struct variant *variant,
			       const struct subject *subject, const char *from, char **ret)
{
	CLEANUP(words_free) struct words names = { 0 };
	TRY(build_names(build, variant,
			subject_is_kernel(subject) ? SYMBOL_KERNEL : SYMBOL_FUNCTION, &names));
	autofree char *wanted = from ? xstrdup(from) : stable_name(subject->name);

	autofree char *list = NULL;
	for (size_t i = 0; !*ret && i < names.count; i++)
		if (same_name(names.items[i], from ? from : subject->name))
			*ret = xstrdup(names.items[i]);
	if (!*ret && from)
		*ret = name_match(&names, from);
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

struct error *pick_for_subject(struct build *build, struct variant *variant,
			       const struct subject *subject, const char *from, struct pick *ret)
{
	struct error *err = find_name(build, variant, subject, from, &ret->name);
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
	variant->instance = ret->instance =
		xasprintf("%s { template %s %s; }", inside ? "namespace" : "extern \"C++\"",
			  subject_is_kernel(subject) ? "__global__" : "__device__", name);
	autofree struct error *again = find_name(build, variant, subject, from, &ret->name);
	if (again)
		return err;
	free(err);
	return NULL;
}

void pick_free(struct pick *pick)
{
	free(pick->name);
	free(pick->instance);
}
