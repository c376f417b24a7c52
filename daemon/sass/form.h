/*
 * A form is one word of a known shape, with the position in that word of each bit of each value. A
 * form is learned from a probe: copies of the word with each bit flipped in turn, which nvdisasm
 * decodes.
 */
#pragma once

#include "cubin/word.h"
#include "sass/floats.h"
#include "sass/syntax.h"

struct field_map {
	uint64_t base;	  /* the value in the form's own word */
	uint64_t certain; /* the value's bits whose flips changed the value and nothing else */
	/*
	 * The `certain` bits, and the bits whose flips changed the shape too. A word that needs the
	 * latter is checked.
	 */
	uint64_t likely;
	uint8_t position[64];
	uint8_t format;
	uint8_t sign;  /* 1 + the bit that is sign-extended, or 0 */
	uint8_t reuse; /* its reuse flag in the word, or 0 */
	/*
	 * 1 + the index of an earlier value that shares this value's bits, or 0. The two values
	 * stay a fixed distance apart.
	 */
	uint8_t leader;
};

/* Where a word comes from. The bits that no text shows are best taken from a compiler. */
enum origin { ORIGIN_COMPILER, ORIGIN_NEAR_COMPILER, ORIGIN_SWEEP };

/* A form holds no pointers, since the cache file stores its bytes as they are. */
struct form {
	word_t word;
	word_t hidden; /* bits whose flips changed nothing in the text */
	char shape[LONGEST_SHAPE];
	struct field_map fields[MOST_VALUES];
	uint8_t field_count, origin;
	uint8_t uniform_zero; /* the number of URZ */
	char guard_kind;      /* 0 when it takes no guard */
	bool may_wait;	      /* it may wait for barriers; WARPGROUP.DEPBAR, for example, may not */
};

enum { PROBE_SIZE = 2 + 2 + (CONTROL_AT - OPERANDS_AT) + REUSE_BITS };

void form_probe(word_t word, word_t probe[PROBE_SIZE]);

/*
 * Learns a form from `texts`, the decoded words of form_probe(), which lay at `addresses`. Returns
 * false if the word is illegal.
 */
bool form_learn(word_t word, const char *const *texts, const uint64_t *addresses,
		uint8_t uniform_zero, struct form *ret);

enum misfit {
	FITS,
	MISFIT_UNCERTAIN, /* it fits if the likely bits are right */
	MISFIT_RANGE,
	MISFIT_TIED, /* a value does not follow its leader */
	MISFIT_NOT_INTEGER,
	MISFIT_NAN,
	MISFIT_SHORT_HEX,
	MISFIT_GUARD,
};

/*
 * Encodes an instruction, which must have the form's operands. *culprit is the value that does not
 * fit, or NULL.
 */
enum misfit form_encode(const struct form *form, const struct instruction *instruction,
			uint64_t address, word_t *ret, const struct value **culprit);

/* The reuse flags that the instruction's text asks for. */
word_t form_reuse_flags(const struct form *form, const struct instruction *instruction);

/* Whether two instructions with the form's operands have the same values. */
bool form_same_values(const struct form *form, const struct instruction *a, uint64_t a_address,
		      const struct instruction *b, uint64_t b_address);
