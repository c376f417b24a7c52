/* A function's code, disassembled: a line for each instruction. */
#pragma once

#include "sass/oracle.h"
#include "sass/syntax.h"

struct line {
	word_t word;
	const char *text; /* NULL for an illegal word */
	struct instruction
		instruction;	    /* its shape is empty when the text is NULL or not understood */
	const struct value *target; /* the PC-relative operand, or NULL */
	/*
	 * The line is a plain branch out of the function. The driver turns a fence into such a
	 * branch, and the driver's code at the target leads back to the next instruction.
	 */
	bool diverts;
	unsigned label; /* from 1, if a branch leads here */
};

struct listing {
	struct line *lines;
	size_t count;
	struct decoding decoding; /* without addresses, since line i lies at 16 * i */
	const char **awaited; /* a shape for each operation that has a write barrier somewhere */
	size_t awaited_count;
};
