/* What the parts of the interpreter share. */
#pragma once

#include "machine.h"

enum { RZ = 255, URZ = 63, PT = 7 };

struct instruction {
	unsigned __int128 word;
	const struct grid *grid;
	struct warp *warp;
	uint64_t a, b, c; /* each with the next register above it */
	bool b_is_immediate, uniform;
};

static inline uint64_t bits(const struct instruction *in, int first, int count)
{
	return (uint64_t)(in->word >> first) & (UINT64_MAX >> (64 - count));
}

static inline int64_t signed_bits(const struct instruction *in, int first, int count)
{
	return (int64_t)(bits(in, first, count) << (64 - count)) >> (64 - count);
}

static inline uint64_t pair_of(const uint32_t *file, uint64_t index, uint64_t zero)
{
	return index == zero ? 0 : file[index] | (uint64_t)file[index + 1] << 32;
}

bool predicate(const struct instruction *in, int field);
void set(const struct instruction *in, uint64_t value, bool wide);

/* The instruction's constant, from a bank or from the window that a uniform pair names. */
uint64_t read_constant(const struct instruction *in, int handle_field, uint64_t index);

/* Each gives false for an instruction of another kind. */
bool run_memory(const struct instruction *in, CUDBGException_t *exception);
bool run_control(const struct instruction *in);
