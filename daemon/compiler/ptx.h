/* PTX as a list of its outermost statements. What lies inside a function is not looked into. */
#pragma once

#include "cubin/cubin.h"

enum ptx_kind { PTX_OTHER, PTX_DEBUG, PTX_VARIABLE, PTX_FUNCTION, PTX_KERNEL };

struct ptx_item {
	enum ptx_kind kind;
	const char *text;
	int length, head; /* head: the length up to its body, its value or its semicolon */
	char *name;	  /* "" unless it is a variable, a function or a kernel */
	bool defined;
};

struct ptx {
	struct ptx_item *items;
	size_t count;
};

/* The items point into the text. Parsing never fails: checking the PTX is left to ptxas. */
struct ptx ptx_parse(const char *text);
void ptx_free(struct ptx *ptx);

/* Finds an item by same_name(), and prefers a definition. Returns NULL if there is none. */
const struct ptx_item *ptx_find(const struct ptx *ptx, const char *name);

/* The length of the name, directive, comment or string at the start of text; else 1. */
int ptx_token(const char *text);
bool ptx_token_is(const char *text, const char *word);

/* Whether the name is one of the item's tokens. */
bool ptx_mentions(const struct ptx_item *item, const char *name);

/* Whether the text starts with .version, after any comments, as PTX must. */
bool ptx_has_version(const char *text);

/* The architecture that .target names, or 0. */
uint32_t ptx_target(const char *text, enum specificity *specific);

/* Whether PTX with that .target can be compiled for the architecture. */
bool ptx_target_suits(uint32_t target, enum specificity specific, uint32_t arch);
