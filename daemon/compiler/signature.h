/* What is known of a kernel's parameters, from its mangled name, its source or its PTX. */
#pragma once

#include "base/error.h"
#include "compiler/tokens.h"

enum type_kind {
	TYPE_UNKNOWN,
	TYPE_SIGNED,
	TYPE_UNSIGNED,
	TYPE_FLOAT,
	TYPE_POINTER,
	TYPE_WORD,   /* an integer of either sign, or a pointer: PTX tells no more */
	TYPE_RECORD, /* a struct or an enum: a mangled name tells no more */
};

struct formal {
	char *name, *alias; /* either may be NULL */
	enum type_kind kind;
	uint32_t size; /* 0 if unknown */
	uint64_t
		type; /* a hash of a built-in type or of a pointer to one, with its const; else 0 */
	const char *element; /* of a pointer to numbers: their type, such as "f32"; else NULL */
};

struct signature {
	struct formal *items;
	size_t count;
	bool known; /* if false, there are no items */
};

/* Reads a signature from the tokens between a parameter list's parentheses. */
struct signature signature_read(const struct spellings *spellings, const struct token *start,
				const struct token *end);

/* The result's `known` is false for a name that is not mangled. */
struct signature signature_of_name(const char *mangled);

/* The result's `known` is false if the PTX lacks the kernel. */
struct signature signature_of_ptx(const char *text, const char *kernel);

void signature_free(struct signature *signature);

/* Whether nothing that is known of the two tells them apart. */
bool signatures_agree(const struct signature *one, const struct signature *other);

/* False if one is an integer, a float or a pointer, and the other is another of those. */
bool type_kinds_suit(enum type_kind one, enum type_kind other);

/* "a float", "a pointer" and so on. */
const char *type_kind_name(enum type_kind kind);
