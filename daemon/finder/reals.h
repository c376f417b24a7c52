/* What an instruction does with floating-point numbers, as far as its text tells. */
#pragma once

#include "editor/usage.h"

enum real { REAL_NONE, REAL_F32, REAL_F64, REAL_F16, REAL_BF16 };
enum { LOW_HALF = 1, HIGH_HALF = 2, MOST_REALS = 4 };

/* An f64 has the next register, or the next word of the bank, too. */
struct real_operand {
	enum real type;
	char kind; /* VALUE_REGISTER, VALUE_UNIFORM, or VALUE_NUMBER for a bank's constant */
	uint32_t number, bank; /* of the register, or else an offset */
	uint32_t halves;       /* that count, of a 16-bit type */
};

enum role {
	ROLE_INTEGER, /* or anything else */
	ROLE_CONSTANT,
	ROLE_ARGUMENT, /* a load from a constant bank */
	ROLE_COPY,
	ROLE_HALF_COPY, /* it moves 16-bit halves */
	ROLE_ARITHMETIC,
	ROLE_TENSOR,
	ROLE_LOAD,
	ROLE_SHARED_LOAD,
	ROLE_LOCAL_LOAD,
	ROLE_STORE,
	ROLE_SHARED_STORE,
	ROLE_LOCAL_STORE,
	ROLE_BULK_STORE, /* from shared to global memory */
};

struct reals {
	enum role role;
	struct register_run written; /* general registers alone */
	/* Of arithmetic, a tensor instruction or an atomic sum. The last has no register. */
	struct real_operand result;
	struct real_operand operands[MOST_REALS]; /* of arithmetic, without immediates and RZ */
	struct register_run sources[MOST_REALS];  /* whose values it passes on, or stores */
	size_t operand_count, source_count;
};

struct reals reals_of(const struct instruction *instruction);

const char *real_name(enum real type);

static inline bool real_is_half(enum real type)
{
	return type == REAL_F16 || type == REAL_BF16;
}

/*
 * In the word of that type with the sign: adding `addend` to its bits in `magnitudes` sets one of
 * `signs` just if it has a NaN, or with `with_inf` an infinity.
 */
struct real_test {
	uint32_t magnitudes, addend, signs;
};

struct real_test real_test_for(const struct real_operand *operand, bool with_inf);

static inline bool real_test_passes(struct real_test test, uint32_t word)
{
	return ((word & test.magnitudes) + test.addend) & test.signs;
}
