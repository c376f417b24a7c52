/* What a probe is to print, test and hand to its hook, read from what people type. */
#pragma once

#include "inspector/term.h"

enum { MOST_TERMS = 16 };

/* Each has its type. */
struct terms {
	struct term *items;
	size_t count;
};

/* A side of kind TERM_OTHER is a constant, whose bits are its number. */
struct relation {
	struct term sides[2];
	const char *test; /* as SASS names it, such as LE */
	const struct datatype *type;
	bool after_or; /* else it follows an && */
};

struct recipe {
	struct terms values, registers;
	struct relation *relations;
	size_t relation_count;
};

/* A list with commas. terms_free() is owed after an error too. */
struct error *terms_parse(const char *text, struct terms *ret);
void terms_free(struct terms *terms);

/* Each text may be NULL. recipe_free() is owed after an error too. */
struct error *recipe_parse(const char *print, const char *condition, const char *registers,
			   struct recipe *ret);
void recipe_free(struct recipe *recipe);

/* Steps through all its terms, from 0. NULL after the last. */
const struct term *recipe_term(const struct recipe *recipe, size_t index);

bool term_is_in(const struct term *term, enum space space);

/* How many 32-bit words its value has. */
uint32_t term_words(const struct term *term);
