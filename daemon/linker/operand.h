/* An instruction's operand in a constant bank, in nvdisasm's text and in its bits. */
#pragma once

#include "cubin/word.h"

/* The opcodes that load a constant. */
enum { LDC = 0xb82, LDC_IN_WINDOW = 0x582, ULDC = 0xab9, LDCU = 0x7ac, LDCU_IN_WINDOW = 0xbac };

struct operand {
	int bank;
	bool indexed;	 /* a register is added */
	uint64_t offset; /* modulo 2^64 */
	uint64_t width;	 /* the most bytes that it may read */
};

/* False when the instruction has none. */
bool operand_read(const char *text, struct operand *ret);

word_t operand_shift(word_t word, int64_t distance);

/* Makes it read the bank that this pair of uniform registers names. */
word_t operand_to_window(word_t word, unsigned handle);

/* Whether `after` is `before` with just those changes. handle is -1 for the same bank. */
bool operand_moved(const char *before, const char *after, int handle, int64_t distance);

/* A mask of the uniform registers that the instruction may use. */
uint64_t uniforms_in(const char *text);
