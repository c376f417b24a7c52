#include "linker/subjects.h"

#include <ctype.h>

#include "engine/names.h"

void copies_free(struct copies *copies)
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

struct copies copies_list(const struct catalog *catalog)
{
	struct copies copies = { 0 };
	for (size_t m = 0; m < catalog->module_count; m++)
		for (size_t i = 0, first = copies.count; i < catalog->modules[m]->function_count;
		     i++)
			add_copies(&copies, first, &catalog->modules[m]->functions[i]);
	return copies;
}

struct subject subject_of(struct function *function)
{
	return (struct subject){ function->module, function->elf.name,
				 function->elf.size ? function : NULL };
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

struct error *subject_find(const struct catalog *catalog, const char *text, struct subject *ret,
			   bool *is_exact)
{
	*is_exact = *text == '0' && tolower(text[1]) == 'x';
	if (*is_exact)
		return find_at(catalog, text, ret);
	CLEANUP(copies_free) struct copies copies = copies_list(catalog);
	autofree struct function **all =
		xcalloc(catalog->function_count + copies.count + 1, sizeof(struct function *));
	struct function *found;
	size_t count = 0;
	for (size_t i = 0; i < catalog->function_count; i++)
		all[count++] = catalog->functions[i];
	for (size_t i = 0; i < copies.count; i++)
		all[count++] = &copies.items[i];
	TRY(function_find_any(all, count, text, &found));
	*ret = subject_of(found);
	/* A mangled name with a file's id tells namesakes apart. */
	autofree char *id = file_id_of(text);
	autofree struct error *several = id ? function_find(all, count, text, &found) : NULL;
	*is_exact = id && !several;
	return NULL;
}

uint64_t subject_address(const struct subject *subject)
{
	const struct module *module = subject->module;
	for (const struct function *kernel = module->functions;
	     !subject->function && kernel < module->functions + module->function_count; kernel++) {
		const struct cubin_callee *copy = cubin_callee_named(&kernel->elf, subject->name);
		if (copy && kernel->loaded)
			return kernel->elf.address + copy->offset;
	}
	return subject->function ? subject->function->elf.address : 0;
}

const struct patch *subject_patch(const struct patch_list *patches, const struct subject *subject)
{
	for (size_t i = patches->count; i--;) {
		const struct patch *patch = &patches->items[i];
		if (patch_replaces_in(patch, subject->module) &&
		    strcmp(patch->replacement->name, subject->name) == 0)
			return patch;
	}
	return NULL;
}

bool subject_is_kernel(const struct subject *subject)
{
	return subject->function && subject->function->elf.is_kernel;
}
