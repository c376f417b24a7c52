/* An instruction's operand in a constant bank, in nvdisasm's text and in its bits. */
#pragma once

#include "cubin/word.h"

/* The opcodes that load a constant. */
enum { LDC = 0xb82, LDC_IN_WINDOW = 0x582, ULDC = 0xab9, LDCU = 0x7ac, LDCU_IN_WINDOW = 0xbac };

struct operand {
	int bank;
	bool indexed;	 /* a register is added */
	uint64_t offset; /* modulo 2^64 */
	uint64_t width;	 /* the most bytes that the instruction may read */
};

/* Parses the constant operand in nvdisasm's text. Returns false if the instruction has none. */
bool operand_read(const char *text, struct operand *ret);

word_t operand_shift(word_t word, int64_t distance);

/* Makes the instruction read the bank whose handle is in the uniform register pair `handle`. */
word_t operand_to_window(word_t word, unsigned handle);

/*
 * Whether `after` is `before` changed only by operand_shift() and operand_to_window(). `handle` is
 * -1 if the bank stays the same.
 */
bool operand_moved(const char *before, const char *after, int handle, int64_t distance);

/* A mask of the uniform registers that the instruction may use. */
uint64_t uniforms_in(const char *text);
