/* Making a function's listing, and asking about its lines. */
#pragma once

#include "editor/line.h"

/* Disassembles the code. Call listing_free() even after an error. */
struct error *listing_make(uint32_t arch, const uint8_t *code, size_t size, struct listing *ret);

/* Like listing_make(), but nvdisasm gets only the words that `known` lacks. `known` may be NULL. */
struct error *listing_remake(uint32_t arch, const uint8_t *code, size_t size,
			     const struct listing *known, struct listing *ret);
void listing_free(struct listing *listing);

/* The line that `line` branches to; NULL when it has no target in the function. */
const struct line *listing_target(const struct listing *listing, const struct line *line);

/* Whether any line with the shape's operation has a write barrier. */
bool listing_awaits(const struct listing *listing, const char *shape);

/*
 * Whether the line starts a basic block: a thread can arrive other than from the previous line, or
 * can leave at the previous line.
 */
bool listing_starts_block(const struct listing *listing, size_t line);

/*
 * Returns the line's text, with `address` as its target if it has one. line->text must not be NULL.
 * The caller frees the result.
 */
char *line_text_aimed_at(const struct line *line, uint64_t address);

/* The instruction with its target as a label, or ".raw" and its bytes. The caller frees it. */
char *listing_text(const struct listing *listing, const struct line *line);

#define LABEL_FORMAT ".L%u"
