#include "linker/attempt.h"
#include "linker/graft.h"
#include "linker/pointers.h"

struct error *attempt_kernel(struct attempt *attempt, struct function *kernel, const char *from)
{
	const struct object *object = &attempt->product->object;
	const struct cubin_function *new =
		cubin_find(&object->cubin, object->symbols[object_symbol(object, from)].name);
	if (!new || !new->is_kernel)
		return error_new(ERR_NO_KERNEL, "the file has no kernel %s; add it",
				 function_demangled(kernel));
	CLEANUP(needs_free) struct needs needs = needs_of(object, new->section);
	CLEANUP(needs_free)
	struct needs resident =
		needs_of(&attempt->host->compiled, host_section(attempt->host, kernel));
	CLEANUP(unit_free) struct unit unit = attempt_unit(attempt, kernel);
	autofree struct graft *grafts = NULL;
	size_t count = 0;
	/* Twice: first so that no time goes into linking code that cannot fit. */
	TRY(attempt_fit(attempt, new->section, &needs, &resident, kernel));
	TRY(attempt_bind(attempt, &unit, new->section, &needs));
	TRY(attempt_fit(attempt, new->section, &needs, &resident, kernel));
	if (needs.most_threads && !resident.most_threads)
		words_add(
			unit.warnings,
			"the new code of %s has launch bounds, which its launches are not held to",
			function_demangled(kernel));
	attempt_add_kernel(attempt, kernel);
	/* A graft would leave the patches to the kernel's own code in use. */
	bool grafted = !patch_list_has_edits(&attempt->project->program->patches, kernel) &&
		       graft_make(&unit, new, &grafts, &count);
	for (size_t i = 0; grafted && i < count; i++)
		attempt_add_door(attempt, kernel, grafts[i].offset,
				 unit_add_entrance(&unit, grafts[i].target, 0));
	if (grafted && !count)
		attempt_add_door(attempt, kernel, 0, 0);
	if (grafted)
		return NULL;
	if (!attempt->project->force)
		TRY(pointers_check(kernel, new, object->sections[new->section].data));
	attempt_add_door(attempt, kernel, 0,
			 unit_add_entrance(&unit, unit.sections[new->section], 0));
	return NULL;
}
