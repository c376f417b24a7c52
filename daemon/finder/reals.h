/* What an instruction does with floating-point numbers, as far as its text tells. */
#pragma once

#include "editor/usage.h"

enum real { REAL_NONE, REAL_F32, REAL_F64, REAL_F16, REAL_BF16 };
enum { LOW_HALF = 1, HIGH_HALF = 2, MOST_REALS = 4 };

/*
 * A floating-point operand. An f64 also occupies the next register, or the next word of the bank.
 */
struct real_operand {
	enum real type;
	char kind; /* VALUE_REGISTER, VALUE_UNIFORM, or VALUE_NUMBER for a bank's constant */
	uint32_t number, bank; /* `number` is a register, or an offset in `bank` */
	uint32_t halves;       /* for a 16-bit type: the halves that are used */
};

enum role {
	ROLE_INTEGER, /* or anything else */
	ROLE_CONSTANT,
	ROLE_ARGUMENT, /* a load from a constant bank */
	ROLE_COPY,
	ROLE_HALF_COPY, /* moves 16-bit halves */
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
	/*
	 * The result of arithmetic, a tensor instruction or an atomic sum. An atomic sum has no
	 * register.
	 */
	struct real_operand result;
	struct real_operand operands[MOST_REALS]; /* of arithmetic, without immediates and RZ */
	struct register_run sources[MOST_REALS]; /* registers whose values it passes on or stores */
	size_t operand_count, source_count;
};

struct reals reals_of(const struct instruction *instruction);

const char *real_name(enum real type);

static inline bool real_is_half(enum real type)
{
	return type == REAL_F16 || type == REAL_BF16;
}

/*
 * A test on the word of a value that holds the sign. Adding `addend` to the word's bits in
 * `magnitudes` sets a bit of `signs` exactly if the value is a NaN, or with `with_inf` an infinity.
 */
struct real_test {
	uint32_t magnitudes, addend, signs;
};

struct real_test real_test_for(const struct real_operand *operand, bool with_inf);

static inline bool real_test_passes(struct real_test test, uint32_t word)
{
	return ((word & test.magnitudes) + test.addend) & test.signs;
}
