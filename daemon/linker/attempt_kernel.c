#include "cubin/encode.h"
#include "linker/attempt.h"
#include "linker/graft.h"
#include "linker/operand.h"
#include "linker/pointers.h"
#include "linker/services.h"

/*
 * A kernel's first instruction loads its stack pointer. This adds an entry stub that does the load,
 * lowers the pointer by SERVICE_STACK and jumps to the second instruction.
 */
static struct error *lower_stack(struct payload *payload, uint64_t *start)
{
	word_t load = word_load(payload->content.data + *start);
	uint64_t offset;
	if (word_bank(load, &offset) != 0 || word_get(load, OPERANDS_AT, 8) != STACK_POINTER)
		return error_new(ERR_INCOMPATIBLE,
				 "the new kernel does not start by loading its stack pointer, so "
				 "it cannot be given printf, assert or malloc; leave those out");
	load = word_set(word_plain(load), WRITE_BARRIER_AT, 3,
			word_opcode(load) == LDC ? 0 : NO_BARRIER);
	word_t words[] = { load, encode_add(STACK_POINTER, (uint32_t)-SERVICE_STACK),
			   encode_jump(payload->arch, 0) };
	uint64_t at = payload_add(payload, words, sizeof words);
	payload_fix(payload, (struct fixup){ FIXUP_TARGET,
					     at + sizeof words - sizeof load,
					     { PLACE_PAYLOAD, *start + sizeof load } });
	*start = at;
	return NULL;
}

struct error *attempt_kernel(struct attempt *attempt, struct function *kernel, const char *from)
{
	const struct object *object = &attempt->product->object;
	const struct cubin_function *new = object_function(object, from);
	if (!new || !new->is_kernel)
		return error_new(ERR_NO_KERNEL, "the file has no kernel %s; add it",
				 function_demangled(kernel));
	CLEANUP(needs_free) struct needs needs = needs_of(object, new->section);
	CLEANUP(needs_free)
	struct needs resident = needs_of(&attempt->resident_module->compiled,
					 resident_module_section(attempt->resident_module, kernel));
	CLEANUP(unit_free) struct unit unit = attempt_unit(attempt, kernel);
	autofree struct graft *grafts = NULL;
	size_t count = 0;
	/* The fit is checked before linking too, so that code that cannot fit fails early. */
	TRY(attempt_fit(attempt, new->section, &needs, &resident, kernel));
	TRY(attempt_bind(attempt, &unit, new->section, &needs));
	TRY(attempt_fit(attempt, new->section, &needs, &resident, kernel));
	if (needs.most_threads && !resident.most_threads)
		words_add(
			unit.warnings,
			"the new code of %s has launch bounds, which its launches are not held to",
			function_demangled(kernel));
	attempt_add_kernel(attempt, kernel);
	bool lower = attempt_needs_lower_stack(attempt, new->section);
	/* A graft would leave the patches to the kernel's own code in use. */
	bool grafted = !lower &&
		       !patch_list_has_edits(&attempt->project->snapshot.patches, kernel) &&
		       graft_make(&unit, new, &grafts, &count);
	for (size_t i = 0; grafted && i < count; i++)
		attempt_add_entry_jump(attempt, kernel, grafts[i].offset,
				       unit_add_entrance(&unit, grafts[i].target, 0));
	if (grafted && !count)
		attempt_add_entry_jump(attempt, kernel, 0, 0);
	if (grafted)
		return NULL;
	if (!attempt->project->settings.force)
		TRY(pointers_check(kernel, new, object->sections[new->section].data));
	uint64_t start = unit.sections[new->section];
	if (lower)
		TRY(lower_stack(unit.payload, &start));
	attempt_add_entry_jump(attempt, kernel, 0, unit_add_entrance(&unit, start, 0));
	return NULL;
}
