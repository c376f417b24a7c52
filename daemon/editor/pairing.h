/* What became of a listing's lines in an edited text. */
#pragma once

#include "editor/linear_listing.h"
#include "sass/source.h"

enum fate { LINE_NEW, LINE_KEPT, LINE_MOVED, LINE_EDITED };

/* A statement of the text. A line counts as kept whatever its control fields and its label. */
struct typed {
	struct instruction instruction; /* its shape is empty when it does not parse */
	const struct value *label;	/* its operand that is one, at 16 bytes a statement */
	enum fate fate;
	size_t origin; /* the old line; NOWHERE for a new one */
};

/* An entry for each statement. The caller frees the array. */
struct typed *pair_lines(const struct linear_listing *old, struct source *source);
