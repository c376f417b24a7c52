#include "cubin/relocation.h"

#include <inttypes.h>

#include "cubin/encode.h"
#include "cubin/mangling.h"

enum {
	R_CUDA_ABS32_LO_32 = 0x38,
	R_CUDA_ABS32_HI_32 = 0x39,
	R_CUDA_ABS47_34 = 0x3a,
	R_CUDA_ABS55_16_34 = 0x4b,
};

const struct relocation **relocations_by_instruction(const struct object *object,
						     const struct cubin_function *function)
{
	const struct relocation **found =
		xcalloc(function->size / sizeof(word_t), sizeof(struct relocation *));
	for (size_t i = 0; i < object->relocation_count; i++)
		if (object->relocations[i].section == function->section)
			found[object->relocations[i].offset / sizeof(word_t)] =
				&object->relocations[i];
	return found;
}

word_t relocation_field(const struct relocation *relocation)
{
	switch (relocation->type) {
	case R_CUDA_ABS32_LO_32:
	case R_CUDA_ABS32_HI_32:
		return WORD_MASK(IMMEDIATE_AT, 32);
	case R_CUDA_ABS47_34:
		return word_set_target(80, 0, -1);
	case R_CUDA_ABS55_16_34:
		return word_set_target(90, 0, -1);
	default:
		return WORD_MASK(OPERANDS_AT, CONTROL_AT - OPERANDS_AT);
	}
}

void relocations_copy(const struct cubin_function *function, const uint8_t *from, uint8_t *code)
{
	for (size_t i = 0; i < function->relocation_count; i++) {
		uint64_t at = function->relocations[i].offset;
		word_t field = relocation_field(
			&(struct relocation){ .type = function->relocations[i].type });
		word_t word =
			(word_load(code + at) & ~field) | (from ? word_load(from + at) & field : 0);
		memcpy(code + at, &word, sizeof word);
	}
}

bool relocation_agrees(const struct relocation *relocation, word_t one, word_t other)
{
	return !((one ^ other) & (relocation_field(relocation) | WORD_MASK(0, OPCODE_BITS)));
}

char *relocation_text(const struct object *object, const struct relocation *relocation)
{
	const char *symbol = object->symbols[relocation->symbol].name;
	uint64_t addend = (uint64_t)relocation->addend;
	if (!*symbol)
		return NULL;
	autofree char *name = demangle(symbol);
	if (addend)
		append_text(&name, "%c%#" PRIx64, relocation->addend < 0 ? '-' : '+',
			    relocation->addend < 0 ? -addend : addend);
	if (relocation->type != R_CUDA_ABS32_LO_32 && relocation->type != R_CUDA_ABS32_HI_32)
		return TAKE(name);
	return xasprintf("32@%s(%s)", relocation->type == R_CUDA_ABS32_LO_32 ? "lo" : "hi", name);
}
