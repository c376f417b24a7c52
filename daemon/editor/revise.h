/* Turning an edited listing into a function's new linear listing. */
#pragma once

#include "editor/revision.h"
#include "sass/encoding_table.h"

/* Fills in `changed` and `origins` of a revision that has been read. */
struct error *revise(struct revision *revision, const char *text, const struct progress *progress);

/* The listing with more lines before one of its own. The caller frees it. */
char *listing_with_insertion(const struct linear_listing *linear, size_t index, const char *text);
