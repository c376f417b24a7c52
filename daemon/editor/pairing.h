/* What became of a listing's lines in an edited text. */
#pragma once

#include "editor/linear_listing.h"
#include "sass/source.h"

enum fate { LINE_NEW, LINE_KEPT, LINE_MOVED, LINE_EDITED };

/* A statement of the text. A line counts as kept even if its control fields or its label differ. */
struct typed {
	struct instruction instruction; /* its shape is empty when it does not parse */
	/* The operand that is a label, or NULL. Its value counts 16 bytes for each statement. */
	const struct value *label;
	enum fate fate;
	size_t origin; /* the old line; NOWHERE for a new one */
};

/*
 * Pairs the statements with the old lines. Returns an entry for each statement. The caller frees
 * the array.
 */
struct typed *pair_lines(const struct linear_listing *old, struct source *source);
