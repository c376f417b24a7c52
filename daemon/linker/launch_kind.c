#include "linker/launch_kind.h"

#include "cubin/encode.h"

/* grid.sync() traps unless %envreg1 and %envreg2 hold the address of the grid's barrier. */
static uint64_t envreg1_at(uint32_t arch)
{
	return arch >= 100 ? 0x254 : arch >= 90 ? 0x44 : 0x8c;
}

static bool synchronises_grid(struct code_of code)
{
	CLEANUP(reach_free) struct reach reach = reach_of(code.object, code.section);
	uint64_t first = envreg1_at(code.object->cubin.arch), offset;
	bool high = false, low = false;
	for (struct reach_cursor at = { 0 }; reach_next_word(code.object, &reach, &at);) {
		bool in_bank = word_bank(at.word, &offset) == 0;
		high |= in_bank && offset == first;
		low |= in_bank && offset == first + 4;
	}
	return high && low;
}

bool launch_kind_accesses_shared(struct code_of code)
{
	/* LDS, STS, ATOMS, ATOMS.CAS, LDSM and LDGSTS, without the bits that tell their forms. */
	static const unsigned operations[] = { 0x184, 0x188, 0x18c, 0x18d, 0x03b, 0x1ae };
	CLEANUP(reach_free) struct reach reach = reach_of(code.object, code.section);
	for (struct reach_cursor at = { 0 }; reach_next_word(code.object, &reach, &at);)
		for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
			if (word_get(at.word, 0, OPERATION_BITS) == operations[i])
				return true;
	return false;
}

/*
 * Device code that launches a kernel needs its address, so this looks for a relocation against it.
 */
bool launch_kind_is_by_kernels(struct code_of code)
{
	const struct object *object = code.object;
	uint32_t section = code.section;
	for (const struct relocation *relocation = object->relocations;
	     relocation < object->relocations + object->relocation_count; relocation++) {
		const struct section *user = &object->sections[relocation->section];
		const struct symbol *symbol = &object->symbols[relocation->symbol];
		if (symbol->kind == SYMBOL_KERNEL && symbol->section == section &&
		    (relocation->section != section ||
		     (!relocation->addend && !relocation->addend_in_place)) &&
		    (user->is_code || starts_with(user->name, ".nv.constant") ||
		     starts_with(user->name, ".nv.global")))
			return true;
	}
	return false;
}

static bool awaits_predecessor(struct code_of code)
{
	enum { OPCODE_ACQBULK = 0x82e };
	CLEANUP(reach_free) struct reach reach = reach_of(code.object, code.section);
	return reach_has_opcode(code.object, &reach, OPCODE_ACQBULK);
}

struct error *launch_kind_check(struct code_of new, struct code_of resident, const char *name)
{
	if (awaits_predecessor(resident) && !awaits_predecessor(new))
		return error_new(
			ERR_INCOMPATIBLE,
			"%s calls cudaGridDependencySynchronize and the new code does not, "
			"so a programmatic launch would read unfinished data; keep the call, "
			"or give --same-launch if no launch is programmatic",
			name);
	if (!synchronises_grid(new) || synchronises_grid(resident))
		return NULL;
	return error_new(
		ERR_INCOMPATIBLE,
		"the new code synchronises the grid, which takes a cooperative launch, and "
		"%s does not; restart the program with the new code, or give --same-launch "
		"if its launches are cooperative",
		name);
}

struct error *launch_kind_check_shared(struct code_of new, struct code_of resident,
				       const char *name)
{
	if (!launch_kind_accesses_shared(new) || launch_kind_accesses_shared(resident))
		return NULL;
	return error_new(ERR_INCOMPATIBLE,
			 "the new code uses dynamic shared memory, and %s uses none; restart the "
			 "program with the new code, or give --same-launch if its launches provide "
			 "enough",
			 name);
}
