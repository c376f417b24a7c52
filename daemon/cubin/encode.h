/* The few instructions that cudalive writes by itself, and so without the assembler. */
#pragma once

#include "cubin/word.h"

enum opcode {
	OPCODE_CALL_THROUGH_ADDRESS = 0x343,
	OPCODE_CALL_THROUGH_OFFSET = 0x344,
	OPCODE_CALL = 0x944,
	OPCODE_BRANCH = 0x947,
	OPCODE_JUMP = 0x94a,
	OPCODE_EXIT = 0x94d,
	OPCODE_RETURN = 0x950,
	OPCODE_TRAP = 0x95c,
	OPCODE_MEMBAR = 0x992,
	OPCODE_ERRBAR = 0x9ab,
};

enum { IMMEDIATE_AT = 32 };

static inline unsigned word_opcode(word_t word)
{
	return (unsigned)word_get(word, 0, OPCODE_BITS);
}

/* The target field of a branch, call or return: an address, or a distance from the next word. */
int64_t word_target(uint32_t arch, word_t word);
word_t word_set_target(uint32_t arch, word_t word, int64_t target);

/*
 * Whether the driver may have made `resident` of `compiled` when it loaded the code, which no image
 * shows. On an H100, driver 580 turns each MEMBAR of the system's scope into a branch to code of
 * its own, and changes the scoreboards of other MEMBARs in cuBLAS.
 */
bool word_is_rewritten_fence(word_t compiled, word_t resident);

/*
 * Each instruction that these functions encode waits on every scoreboard, and stalls for as long as
 * any fixed latency.
 */
word_t encode_safely(uint64_t high, uint64_t low);
word_t encode_jump(uint32_t arch, uint64_t address);
word_t encode_fence(void); /* MEMBAR.SC.GPU */
word_t encode_error_barrier(void);
word_t encode_move(unsigned destination, uint32_t value);
word_t encode_move_uniform(unsigned destination, uint32_t value);
word_t encode_add(unsigned destination, uint32_t value);

/* The offsets in constant bank 0 at which a launch puts these values. */
struct launch_constants {
	uint16_t block_size, grid_size, grid_id, bank_3_address;
};

struct launch_constants launch_constants_of(uint32_t arch);
