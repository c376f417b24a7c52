/* Control fields for new lines, safe whatever surrounds them. */
#pragma once

#include "editor/listing.h"

/* Whether the operation's result arrives after a time that no stall covers. */
bool timing_varies(const struct listing *kernel, const char *shape);

bool names_predicate(const struct instruction *instruction);

/*
 * Returns control fields that wait for every barrier and stall long. They set the last barrier if
 * the instruction's work can outlast the stall.
 */
word_t timing_safe_control(const struct listing *kernel, const struct instruction *instruction);

/* Returns a wait mask for the barriers that the word sets, shifted to the wait field. */
word_t timing_waits_for(word_t word);

/* Whether `later` must not start until the fixed latency of `earlier` has surely passed. */
bool timing_depends(const struct instruction *earlier, const struct instruction *later);
