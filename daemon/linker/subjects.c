#include "linker/subjects.h"

#include <ctype.h>

#include "engine/names.h"

/* Stand-ins through which the copies of a function take part in a search by name: one a module. */
struct copies {
	struct function *items;
	size_t count;
};

static void copies_free(struct copies *copies)
{
	for (size_t i = 0; i < copies->count; i++)
		free(copies->items[i].demangled);
	free(copies->items);
}

static void add_copies(struct copies *copies, size_t first, struct function *kernel)
{
	for (const struct cubin_callee *callee = kernel->elf.callees;
	     callee < kernel->elf.callees + kernel->elf.callee_count; callee++) {
		size_t known = first;
		if (is_literal(callee->name))
			continue;
		while (known < copies->count &&
		       strcmp(copies->items[known].elf.name, callee->name) != 0)
			known++;
		struct function *copy = known < copies->count
						? &copies->items[known]
						: APPEND(copies->items, copies->count);
		if (!copy->loaded)
			*copy = (struct function){ { callee->name,
						     kernel->elf.address + callee->offset },
						   kernel->module,
						   kernel->loaded };
	}
}

static struct copies list_copies(const struct catalog *catalog)
{
	struct copies copies = { 0 };
	for (size_t m = 0; m < catalog->module_count; m++)
		for (size_t i = 0, first = copies.count; i < catalog->modules[m]->function_count;
		     i++)
			add_copies(&copies, first, &catalog->modules[m]->functions[i]);
	return copies;
}

static struct error *find_at(const struct catalog *catalog, const char *text, struct subject *ret)
{
	struct location at;
	TRY(location_find(catalog, text, &at));
	const struct cubin_callee *callee = cubin_callee_at(&at.function->elf, at.offset);
	*ret = (struct subject){ at.function->module, callee ? callee->name : at.function->elf.name,
				 callee ? NULL : at.function };
	return NULL;
}

struct error *subject_find(const struct catalog *catalog, const char *text, struct subject *ret)
{
	if (*text == '0' && tolower(text[1]) == 'x')
		return find_at(catalog, text, ret);
	CLEANUP(copies_free) struct copies copies = list_copies(catalog);
	autofree struct function **all =
		xcalloc(catalog->function_count + copies.count + 1, sizeof(struct function *));
	struct function *found;
	size_t count = 0;
	for (size_t i = 0; i < catalog->function_count; i++)
		all[count++] = catalog->functions[i];
	for (size_t i = 0; i < copies.count; i++)
		all[count++] = &copies.items[i];
	TRY(function_find(all, count, text, &found));
	*ret = (struct subject){ found->module, found->elf.name, found->elf.size ? found : NULL };
	return NULL;
}

size_t subjects_named(const struct catalog *catalog, const char *name, struct subject **ret)
{
	size_t count = 0;
	for (size_t i = 0; i < catalog->function_count; i++) {
		struct function *function = catalog->functions[i];
		const struct cubin_callee *callee =
			function->loaded ? cubin_callee_named(&function->elf, name) : NULL;
		if (function->loaded && same_name(function->elf.name, name))
			*APPEND(*ret, count) =
				(struct subject){ function->module, function->elf.name, function };
		else if (callee && (!count || (*ret)[count - 1].module != function->module))
			*APPEND(*ret, count) = (struct subject){ function->module, callee->name };
	}
	return count;
}

const struct patch *subject_patch(const struct program *program, const struct subject *subject)
{
	for (size_t i = program->patches.count; i--;) {
		const struct patch *patch = &program->patches.items[i];
		if (program_replaces_in(program, patch, subject->module) &&
		    strcmp(patch->replacement->name, subject->name) == 0)
			return patch;
	}
	return NULL;
}

bool subject_is_kernel(const struct subject *subject)
{
	return subject->function && subject->function->elf.is_kernel;
}
