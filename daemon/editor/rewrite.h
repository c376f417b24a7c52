/* Changing instructions where they stand. */
#pragma once

#include "editor/linear_listing.h"
#include "sass/encoding_table.h"

/*
 * Replaces one of `words`, which start as the linear listing's, for each instruction of the text,
 * from `index` on. The text may use the listing's labels.
 */
struct error *rewrite_text(const struct linear_listing *old, size_t index, const char *text,
			   const struct progress *progress, word_t *words);

/* Sets the control fields that the text names. */
struct error *rewrite_control(const char *text, word_t *word);
