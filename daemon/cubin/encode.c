#include "cubin/encode.h"

/* A branch target is in units of 4 bytes. From sm_90 on, its low byte is a separate field. */
enum { TARGET_AT = 34, TARGET_BITS = 48, TARGET_LOW_AT = 16 };

static int low_bits(uint32_t arch)
{
	return arch >= 90 ? 8 : 0;
}

int64_t word_target(uint32_t arch, word_t word)
{
	int64_t high = (int64_t)(word_get(word, TARGET_AT, TARGET_BITS) << 16) >> 16;
	return (int64_t)(((uint64_t)high << low_bits(arch) |
			  word_get(word, TARGET_LOW_AT, low_bits(arch)))
			 << 2);
}

word_t word_set_target(uint32_t arch, word_t word, int64_t target)
{
	word = word_set(word, TARGET_LOW_AT, low_bits(arch), (uint64_t)(target >> 2));
	return word_set(word, TARGET_AT, TARGET_BITS, (uint64_t)(target >> (2 + low_bits(arch))));
}

bool word_is_rewritten_fence(word_t compiled, word_t resident)
{
	enum { SCOPE_AT = 76, SCOPE_BITS = 3, SCOPE_SYSTEM = 3 };
	if (word_opcode(compiled) != OPCODE_MEMBAR || compiled == resident)
		return false;
	if (word_opcode(resident) == OPCODE_BRANCH)
		return word_get(compiled, SCOPE_AT, SCOPE_BITS) == SCOPE_SYSTEM;
	return !((compiled ^ resident) & ~WORD_MASK(WRITE_BARRIER_AT, REUSE_AT - WRITE_BARRIER_AT));
}

word_t encode_safely(uint64_t high, uint64_t low)
{
	return word_plain((word_t)high << 64 | low) | WORD_MASK(WAIT_AT, BARRIER_COUNT);
}

word_t encode_jump(uint32_t arch, uint64_t address)
{
	return word_set_target(arch, encode_safely(0x3800000, OPCODE_JUMP), (int64_t)address);
}

word_t encode_fence(void)
{
	return encode_safely(0x2000, OPCODE_MEMBAR);
}

word_t encode_error_barrier(void)
{
	return word_set(encode_safely(0, OPCODE_ERRBAR), STALL_AT, 4, 0);
}

static uint64_t with_immediate(unsigned opcode, unsigned destination, uint32_t value)
{
	return (uint64_t)value << IMMEDIATE_AT | destination << OPERANDS_AT | opcode;
}

word_t encode_move(unsigned destination, uint32_t value)
{
	return encode_safely(0xf00, with_immediate(0x802, destination, value));
}

word_t encode_move_uniform(unsigned destination, uint32_t value)
{
	return encode_safely(0, with_immediate(0x882, destination, value));
}

word_t encode_add(unsigned destination, uint32_t value)
{
	return encode_safely(0x7ffe0ff,
			     with_immediate(0x810, destination, value) | destination << 24);
}

struct launch_constants launch_constants_of(uint32_t arch)
{
	if (arch >= 100)
		return (struct launch_constants){ 0x360, 0x370, 0x140, 0x120 };
	return (struct launch_constants){ 0, 0xc, 0x30, arch >= 90 ? 0xd0 : 0x50 };
}
