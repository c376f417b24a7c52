/* At a kernel's entry no register holds anything yet, so a gate may use any. */
#include "engine/gate.h"

#include "cubin/encode.h"

enum { BLOCK_INDEX = 0x25, ONWARD_AT = GATE_HOLD_AT + INSTRUCTION_SIZE, CONTROL_FLOW = 0x14 };

static word_t *set_flag(word_t *out, uint64_t flag)
{
	*out++ = encode_move(2, (uint32_t)flag);
	*out++ = encode_move(3, (uint32_t)(flag >> 32));
	/* STG.E.STRONG [R2], R2 */
	*out++ = word_set(encode_safely(0x114900, 0x202000386), READ_BARRIER_AT, 3, 0);
	return out;
}

/* Emits a jump to `onward`, taken unless the block is the last along this axis. */
static word_t *test_axis(word_t *out, uint32_t arch, uint64_t axis, uint64_t onward)
{
	uint64_t size_at = launch_constants_of(arch).grid_size + 4 * axis;
	/* S2R R0, SR_CTAID and LDC R2, c[0x0][size_at] */
	*out++ = word_set(encode_safely((BLOCK_INDEX + axis) << 8, 0x919), WRITE_BARRIER_AT, 3, 0);
	*out++ = word_set(encode_safely(0x800, size_at << 38 | 0xff020b82), WRITE_BARRIER_AT, 3, 1);
	*out++ = encode_add(0, 1);
	/* ISETP.NE.AND P0, PT, R0, R2, PT */
	*out++ = encode_safely(0x3f05270, 0x20000020c);
	*out++ = word_set(encode_jump(arch, onward), GUARD_AT, 4, 0);
	return out;
}

static struct error *displace(struct function *kernel, uint64_t to, word_t *word)
{
	uint32_t arch = kernel->module->arch;
	if (word_opcode(*word) == OPCODE_BRANCH)
		*word = word_set_target(arch, *word,
					word_target(arch, *word) +
						(int64_t)(kernel->elf.address - to));
	else if (word_get(*word, 4, 5) == CONTROL_FLOW && word_opcode(*word) != OPCODE_JUMP)
		return error_new(ERR_UNSAFE,
				 "waiting for a launch boundary must move the first instruction of "
				 "%s, which cannot be moved; revert its patch, or pass --now",
				 function_demangled(kernel));
	return NULL;
}

static void store(uint8_t *bytes, word_t word)
{
	memcpy(bytes, &word, sizeof word);
}

struct error *gate_make(struct function *kernel, const uint8_t *entry,
			const struct allocation *allocation, struct gate *ret)
{
	uint32_t arch = kernel->module->arch;
	uint64_t base = allocation->address;
	word_t code[GATE_SIZE / sizeof(word_t)] = { 0 }, first = word_load(entry);
	TRY(displace(kernel, base + ONWARD_AT, &first));
	word_t *out = set_flag(code, base + GATE_FLAG_AT);
	for (uint64_t axis = 0; axis < 3; axis++)
		out = test_axis(out, arch, axis, base + ONWARD_AT);
	*out++ = encode_jump(arch, base + GATE_PARK_AT);
	*out++ = encode_jump(arch, base + GATE_HOLD_AT);
	*out++ = first;
	*out = encode_jump(arch, kernel->elf.address + INSTRUCTION_SIZE);

	*ret = (struct gate){ function_unit(kernel), allocation->arena, base };
	memcpy(ret->code, code, sizeof code);
	memcpy(ret->entry, entry, sizeof ret->entry);
	store(ret->to_gate, encode_jump(arch, base));
	store(ret->to_hold, encode_jump(arch, base + GATE_HOLD_AT));
	store(ret->to_onward, encode_jump(arch, base + ONWARD_AT));
	return NULL;
}
