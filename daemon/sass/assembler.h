/* The assembler: turns statements into instruction words. */
#pragma once

#include "sass/encoding_table.h"
#include "sass/source.h"

/*
 * Gives each placed statement its word or its error, and learns any missing encodings. Statements
 * without control fields get safe ones. The error that this returns is about the tools, never about
 * a statement.
 */
struct error *assemble(struct encoding_table *table, struct source *source,
		       const struct progress *progress);
