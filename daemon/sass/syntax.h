/*
 * One instruction's text, split into its shape and its values. nvdisasm's output and what users
 * type go through the same parser, so "ld.e r0,[r2]" and "LD.E R5, [R8+0x10] ;" have one shape:
 * "LD.E r,[r+#]".
 */
#pragma once

#include "base/error.h"

enum { MOST_VALUES = 14, LONGEST_SHAPE = 160 };

/* The character that stands for each kind of value in a shape. */
enum value_kind {
	VALUE_REGISTER = 'r',
	VALUE_UNIFORM = 'u',
	VALUE_PREDICATE = 'p',
	VALUE_UNIFORM_PREDICATE = 'q',
	VALUE_CONVERGENCE = 'b',
	VALUE_SCOREBOARD = 's',
	VALUE_NUMBER = '#',
};

/* The number of RZ, URZ, PT and UPT, which are all ones in a field of any width. */
enum { ALL_ONES = -1 };

enum notation { NOTATION_DECIMAL, NOTATION_HEX, NOTATION_REAL, NOTATION_LABEL };

struct value {
	union {
		int64_t integer;
		double real;
	};
	uint16_t column, length; /* in the text, from 0 */
	char kind;
	uint8_t notation, hex_digits;
	bool reuse;
};

struct instruction {
	char shape[LONGEST_SHAPE];
	struct value guard; /* kind is 0 when there is none */
	bool guard_negated;
	uint16_t column; /* of the mnemonic */
	uint8_t value_count;
	struct value values[MOST_VALUES];
};

struct labels {
	bool (*find)(const struct labels *, const char *name, size_t length, uint64_t *address);
};

/*
 * Parses one instruction, whose text has no comments. `labels` may be NULL. After an error, *column
 * is the error's column, and *ret has what was parsed before it.
 */
struct error *instruction_parse(const char *text, const struct labels *labels,
				struct instruction *ret, size_t *column);

struct error *error_after_semicolon(void);

/*
 * Parses a text from nvdisasm. Returns false, with *ret empty, if the text is NULL or not
 * understood.
 */
bool instruction_read(const char *text, struct instruction *ret);

/* The length of the mnemonic without its modifiers. */
size_t shape_operation(const char *shape);
const char *shape_operands(const char *shape);
bool shape_is(const char *shape, const char *operation);
bool shape_is_one_of(const char *shape, const char *const *operations); /* ended by NULL */
bool shape_same_operation(const char *one, const char *other);
bool shape_has_modifier(const char *shape, const char *modifier);

/* The length of the label's name at the start of text, or 0. */
size_t label_length(const char *text);
