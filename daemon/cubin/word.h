/* An instruction's 128 bits, and the few fields that every architecture from sm_70 on shares. */
#pragma once

#include "base/base.h"

typedef unsigned __int128 word_t;

enum { OPCODE_BITS = 12, OPERATION_BITS = 9, GUARD_AT = 12, GUARD_ALWAYS = 7, OPERANDS_AT = 16 };
enum { NOP_OPCODE = 0x918, UNIFORM_FORM_BIT = 91, CONTROL_AT = 105 };
enum { CONDITION_AT = 87 }; /* the second predicate of a branch or an exit */
enum { STACK_POINTER = 1 };
enum {
	STALL_AT = 105,
	YIELD_AT = 109,
	WRITE_BARRIER_AT = 110,
	READ_BARRIER_AT = 113,
	WAIT_AT = 116,
	REUSE_AT = 122
};
enum { BARRIER_COUNT = 6, NO_BARRIER = 7, REUSE_BITS = 4, LONGEST_STALL = 15 };

#define ONE_BIT(index) ((word_t)1 << (index))
#define WORD_MASK(first, count) ((ONE_BIT(count) - 1) << (first))
#define CONTROL_MASK WORD_MASK(CONTROL_AT, 128 - CONTROL_AT)

static inline uint64_t word_get(word_t word, int first, int count)
{
	return (uint64_t)(word >> first & WORD_MASK(0, count));
}

static inline word_t word_set(word_t word, int first, int count, uint64_t value)
{
	return (word & ~WORD_MASK(first, count)) |
	       ((word_t)value << first & WORD_MASK(first, count));
}

static inline word_t word_load(const uint8_t *bytes)
{
	word_t word;
	memcpy(&word, bytes, sizeof word);
	return word;
}

/*
 * Makes an instruction unconditional, with a stall that any instruction may have and no
 * scoreboards.
 */
static inline word_t word_plain(word_t word)
{
	word = word_set(word & ~CONTROL_MASK, GUARD_AT, 4, GUARD_ALWAYS);
	word = word_set(word_set(word, WRITE_BARRIER_AT, 3, NO_BARRIER), READ_BARRIER_AT, 3,
			NO_BARRIER);
	return word_set(word, STALL_AT, 4, LONGEST_STALL);
}
