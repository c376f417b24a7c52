/* Parses the user's text for what a probe prints, tests and passes to its hook. */
#pragma once

#include "inspector/term.h"

enum { MOST_TERMS = 16 };

/* A list of terms, each with its type set. */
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

/* Parses a comma-separated list. Call terms_free() even after an error. */
struct error *terms_parse(const char *text, struct terms *ret);
void terms_free(struct terms *terms);

/* Each text may be NULL. Call recipe_free() even after an error. */
struct error *recipe_parse(const char *print, const char *condition, const char *registers,
			   struct recipe *ret);
void recipe_free(struct recipe *recipe);

/* Returns the recipe's term at that index, counted over all its lists, or NULL after the last. */
const struct term *recipe_term(const struct recipe *recipe, size_t index);

bool term_is_in(const struct term *term, enum space space);

/* Returns the size of the term's value in 32-bit words. */
uint32_t term_words(const struct term *term);
