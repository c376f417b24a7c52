#include "linker/pointers.h"

#include "cubin/encode.h"

static bool has_table(const struct cubin_function *kernel)
{
	for (size_t i = 0; i < kernel->callee_count; i++)
		if (kernel->callees[i].pointer)
			return true;
	return false;
}

bool module_has_pointer_table(const struct module *module)
{
	for (size_t i = 0; i < module->function_count; i++)
		if (has_table(&module->functions[i].elf))
			return true;
	return false;
}

bool calls_by_offset(const struct cubin_function *kernel, const uint8_t *code)
{
	for (uint64_t at = 0; code && at < kernel->size; at += sizeof(word_t))
		if (word_opcode(word_load(code + at)) == OPCODE_CALL_THROUGH_OFFSET)
			return !has_table(kernel);
	return false;
}

uint64_t callee_pointer(uint32_t arch, const struct cubin_function *kernel, const uint8_t *code,
			const struct cubin_callee *callee)
{
	enum { FORM_IMMEDIATE = 4 };
	bool called = false, mentioned = false;
	if (!calls_by_offset(kernel, code))
		return callee->pointer;
	for (uint64_t at = 0; at < kernel->size; at += sizeof(word_t)) {
		word_t word = word_load(code + at);
		if (word_get(word, 0, OPERATION_BITS) < 0x100)
			mentioned |= word_get(word, OPERATION_BITS, 3) == FORM_IMMEDIATE &&
				     word_get(word, IMMEDIATE_AT, 32) == callee->offset;
		called |= word_opcode(word) == OPCODE_CALL &&
			  at + sizeof word + (uint64_t)word_target(arch, word) == callee->offset;
	}
	return mentioned || !called ? callee->offset : 0;
}

struct error *pointers_check(const struct function *kernel, const struct cubin_function *new,
			     const uint8_t *code)
{
	const struct module *module = kernel->module;
	bool by_offset = calls_by_offset(new, code);
	for (const struct function *other = module->functions;
	     (by_offset || has_table(new)) && other < module->functions + module->function_count;
	     other++) {
		bool were_offsets = other == kernel && calls_by_offset(&other->elf, other->loaded);
		for (const struct cubin_callee *old = other->elf.callees;
		     old < other->elf.callees + other->elf.callee_count; old++) {
			const struct cubin_callee *version = cubin_callee_named(new, old->name);
			uint64_t pointer =
				were_offsets && !is_literal(old->name) ? old->offset : old->pointer;
			if (!pointer || (version && (by_offset ? version->offset
							       : version->pointer) == pointer))
				continue;
			autofree char *name = stable_name(old->name);
			return error_new(
				ERR_INCOMPATIBLE,
				"a pointer to %s has another value in the new code; %s, or pass "
				"--force if the program has stored no such pointer",
				name,
				were_offsets
					? "replace that function alone, build the program with -rdc"
					: "take the addresses of the same functions in the same "
					  "order");
		}
	}
	return NULL;
}
