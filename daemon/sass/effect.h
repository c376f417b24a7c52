/* What one instruction of sm_80 to sm_89 does to the registers that may hold the memory descriptor.
 */
#pragma once

#include "sass/syntax.h"

enum { DESCRIPTOR_AT = 0x118 }; /* in constant bank 0 */
/* A function of another section preserves the registers from these numbers on. */
enum { FIRST_SAVED_GENERAL = 16, FIRST_SAVED_UNIFORM = 36 };

enum transfer { GOES_ON, BRANCHES, BRANCHES_ANYWHERE, CALLS, RETURNS, EXITS };

struct effect {
	uint64_t written;     /* uniform registers, as a mask */
	uint64_t loaded;      /* the written registers that get a descriptor half from the bank */
	uint64_t destination; /* of a direct branch or call, as the text counts; else UINT64_MAX */
	uint8_t shown;	      /* 1 + the pair that it names as its descriptor */
	uint8_t copied;	      /* 1 + the uniform register that it copies to another */
	uint8_t carrier;      /* 1 + the general register that it copies to a uniform one */
	uint8_t first, count; /* the general registers that it may write */
	uint8_t carried;      /* 1 + the half of the descriptor that it puts in register `first` */
	uint8_t transfer;
	bool conditional, to_label;
	bool computed;	     /* a branch or a call by a register, within the section */
	bool lacks_pair;     /* an access that names no descriptor */
	bool can_do_without; /* the access has a form that needs no descriptor */
	bool starts_kernel, reads_descriptor;
};

/* Returns the effect of an instruction, which may be partly parsed or empty. */
struct effect effect_of(const struct instruction *instruction);

/* A mask of uniform registers; empty for URZ. */
uint64_t uniforms_from(int64_t first, int count);
