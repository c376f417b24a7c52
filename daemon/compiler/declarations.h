/*
 * C++ files as a list of their outermost declarations, each with the names that it defines and
 * mentions. Nothing is preprocessed: every branch of an #if is read, and a macro is a declaration
 * like any other. Any text can be read; what cannot be understood counts as host code.
 */
#pragma once

#include "compiler/declaration.h"

struct declarations {
	struct spellings spellings;
	struct declaration *items;
	size_t count;
};

/* A declaration's `file` is an index in `texts`. */
struct declarations declarations_read(const char *const *texts, size_t count);
void declarations_free(struct declarations *declarations);
