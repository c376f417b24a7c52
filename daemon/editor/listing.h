/* Making a function's listing, and asking about its lines. */
#pragma once

#include "editor/line.h"

/* listing_free() is owed after an error too. */
struct error *listing_make(uint32_t arch, const uint8_t *code, size_t size, struct listing *ret);

/* Likewise. nvdisasm gets only the words that `known` lacks, which may be NULL. */
struct error *listing_remake(uint32_t arch, const uint8_t *code, size_t size,
			     const struct listing *known, struct listing *ret);
void listing_free(struct listing *listing);

/* The line that this one branches to; NULL when it has no target in the function. */
const struct line *listing_target(const struct listing *listing, const struct line *line);

/* Whether any line with the shape's operation has a write barrier. */
bool listing_awaits(const struct listing *listing, const char *shape);

/* Whether a thread can arrive at this line other than from the one before, or leave before it. */
bool listing_starts_block(const struct listing *listing, size_t line);

/* Its text, which it must have, with any target as that address. The caller frees it. */
char *line_text_aimed_at(const struct line *line, uint64_t address);

/* The instruction with its target as a label, or ".raw" and its bytes. The caller frees it. */
char *listing_text(const struct listing *listing, const struct line *line);

#define LABEL_FORMAT ".L%u"
