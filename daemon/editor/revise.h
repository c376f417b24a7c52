/* Turning an edited listing into a function's new linear listing. */
#pragma once

#include "editor/revision.h"
#include "sass/encoding_table.h"

/* Fills in `changed` and `origins` of a revision that has been read. */
struct error *revise(struct revision *revision, const char *text, const struct progress *progress);

/*
 * Returns the listing as text, with `text` inserted before the line at `index`. The caller frees
 * the result.
 */
char *listing_with_insertion(const struct linear_listing *linear, size_t index, const char *text);
