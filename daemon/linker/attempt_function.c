#include "cubin/encode.h"
#include "linker/attempt.h"
#include "linker/pointers.h"

enum { RETURN_REGISTER_AT = 24 };

/*
 * A copy of a function uses the standard convention if its address is taken, and then returns
 * through R20.
 */
bool is_called_by_standard(const struct subject *subject)
{
	const struct module *module = subject->module;
	bool in_table = false, all = true;
	for (const struct function *kernel = module->functions;
	     kernel < module->functions + module->function_count; kernel++) {
		const struct cubin_callee *copy = cubin_callee_named(&kernel->elf, subject->name);
		in_table |= copy && copy->pointer;
		if (!copy || !kernel->loaded)
			continue;
		all &= callee_pointer(module->arch, &kernel->elf, kernel->loaded, copy) != 0;
		for (uint64_t at = copy->offset; at < copy->offset + copy->size;
		     at += sizeof(word_t)) {
			word_t word = word_load(kernel->loaded + at);
			if (word_opcode(word) == OPCODE_RETURN &&
			    word_get(word, RETURN_REGISTER_AT, 8) != RETURN_ADDRESS)
				return false;
		}
	}
	return subject->function || in_table || all;
}

/* Each kernel lays its shared variables out in its own way. */
static struct error *check_no_shared(const struct object *unlinked, const char *from)
{
	uint32_t section = object_section_of(unlinked, from);
	if (!section)
		return NULL;
	CLEANUP(reach_free) struct reach reach = reach_of(unlinked, section);
	for (size_t i = 0; i < unlinked->relocation_count; i++) {
		const struct symbol *symbol = &unlinked->symbols[unlinked->relocations[i].symbol];
		if (reach_has(&reach, unlinked->relocations[i].section) && symbol->is_shared)
			return error_new(ERR_INCOMPATIBLE,
					 "the new function has a __shared__ variable, whose place "
					 "depends on the kernel; pass it a pointer, or replace the "
					 "kernels that call it");
	}
	return NULL;
}

static bool may_call(const struct attempt *attempt, const struct function *kernel)
{
	const struct subject *subject = attempt->subject;
	const struct object *compiled = &attempt->resident_module->compiled;
	if (!kernel->elf.is_kernel)
		return false;
	if (!subject->function)
		return cubin_callee_named(&kernel->elf, subject->name);
	CLEANUP(reach_free)
	struct reach reach =
		reach_of(compiled, resident_module_section(attempt->resident_module, kernel));
	return reach_has(&reach,
			 resident_module_section(attempt->resident_module, subject->function)) ||
	       reach_has_opcode(compiled, &reach, OPCODE_CALL_THROUGH_ADDRESS) ||
	       patch_list_replacing(&attempt->project->snapshot.patches, kernel, 0);
}

static struct error *fit_caller(struct attempt *attempt, uint32_t section, const struct needs *own,
				struct function *kernel)
{
	const struct resident_module *resident_module = attempt->resident_module;
	const struct function *old = attempt->subject->function;
	CLEANUP(needs_free)
	struct needs resident = needs_of(&resident_module->compiled,
					 resident_module_section(resident_module, kernel));
	CLEANUP(needs_free)
	struct needs before = old ? needs_of(&resident_module->compiled,
					     resident_module_section(resident_module, old))
				  : (struct needs){ 0 };
	struct needs together = resident;
	together.registers = own->registers;
	together.moves_registers = false;
	together.barriers = own->barriers;
	together.features |= own->features;
	together.stack += own->stack > before.stack ? own->stack : 0;
	return attempt_fit(attempt, section, &together, &resident, kernel);
}

static struct error *add_caller(struct attempt *attempt, const struct unit *unit, uint64_t target,
				struct function *kernel)
{
	const struct cubin_callee *copy = cubin_callee_named(&kernel->elf, attempt->subject->name);
	uint64_t address = kernel->elf.address;
	if (address >> 32 != (address + kernel->elf.size) >> 32)
		return error_new(ERR_UNSAFE,
				 "%s crosses a 4 GiB address boundary, so a new function cannot "
				 "return to it; replace that kernel instead",
				 function_demangled(kernel));
	attempt_add_kernel(attempt, kernel);
	if (copy)
		attempt_add_entry_jump(attempt, kernel, copy->offset,
				       unit_add_entrance(unit, target, address));
	return NULL;
}

struct error *attempt_function(struct attempt *attempt)
{
	const struct object *object = &attempt->product->object;
	const struct subject *subject = attempt->subject;
	struct module *module = subject->module;
	uint32_t section = object_section_of(object, attempt->from);
	if (!object->sections[section].is_code)
		return error_new(
			ERR_NO_KERNEL,
			"the cubin has no function %s of its own; compile it with -rdc=true",
			attempt->job->title);
	CLEANUP(needs_free) struct needs needs = needs_of(object, section);
	CLEANUP(unit_free) struct unit unit = attempt_unit(attempt, NULL);
	if (attempt_needs_lower_stack(attempt, section))
		return error_new(
			ERR_INCOMPATIBLE,
			"the module calls none of printf, assert and malloc, which a function "
			"alone cannot bring in; replace the kernels that call it");
	TRY(check_no_shared(&attempt->product->unlinked, attempt->from));
	TRY(attempt_bind(attempt, &unit, section, &needs));
	for (struct function *kernel = module->functions;
	     kernel < module->functions + module->function_count; kernel++) {
		/*
		 * A kernel that is loaded later calls a separately compiled function too, but
		 * brings its own copy of any other function.
		 */
		if (!may_call(attempt, kernel) ||
		    (!subject->function && !attempt_reaches(attempt, kernel)))
			continue;
		TRY(fit_caller(attempt, section, &needs, kernel));
		if (kernel->loaded)
			TRY(add_caller(attempt, &unit, unit.sections[section], kernel));
	}
	if (subject->function)
		attempt_add_entry_jump(attempt, subject->function, 0, unit.sections[section]);
	return NULL;
}
