/* Chooses which of a source line's instructions to probe, since compilers scatter a line's code. */
#pragma once

#include "prober/lines.h"

/*
 * Reorders code->offsets: first the offset at which the line's values show best, then the
 * alternatives in the same basic block. *others lists the line's code in other blocks, or is NULL;
 * the caller frees it.
 */
struct error *line_sites_rank(struct line_code *code, const struct stage *stage, char **others);

/* Whether the line's value is the instruction's result, which shows only after it has run. */
bool line_site_is_after(const struct stage *stage, uint64_t offset);
