/* Where one C++ declaration ends, what kind it is, and which names it declares. */
#pragma once

#include "compiler/declaration.h"
#include "compiler/directives.h"

/* Tokens, and what is known of their spellings. */
struct scan {
	const struct spellings *spellings;
	const uint8_t *traits;
	size_t trait_count;
	const struct code *code;
};

/* These three give 0 or false for an index outside the code. */
uint32_t scan_id(const struct scan *scan, size_t index);
unsigned scan_traits(const struct scan *scan, size_t index);
bool scan_is_name(const struct scan *scan, size_t index);

/* Whether <<< starts at the index, or anywhere from `start` up to `end`. */
bool scan_is_launch(const struct scan *scan, size_t index);
bool scan_has_launch(const struct scan *scan, size_t start, size_t end);

/*
 * Fills in a declaration from its own tokens, apart from `digest` and `mentions`. Returns the index
 * after the declaration.
 */
size_t declarator_read(const struct scan *scan, size_t start, size_t limit,
		       struct declaration *declaration);
