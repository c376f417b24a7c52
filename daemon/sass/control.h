/* An instruction's scheduling fields as text: [stall=4 yield write=2 read=3 wait=0,1]. */
#pragma once

#include "base/error.h"
#include "cubin/word.h"

/* Formats the word's control fields, with their brackets. The caller frees the text. */
char *control_format(word_t word);

/*
 * Sets the fields that the text names, without its brackets. "yield" is "yield=1", and a barrier or
 * the wait may be "none". After an error, *offset is the error's position in the text.
 */
struct error *control_apply(const char *text, size_t length, word_t *word, size_t *offset);

/*
 * The defaults for fields that a bracket omits: no yield, no barriers, no wait, and the longest
 * stall.
 */
word_t control_blank(void);

/* Control fields that wait for every barrier, and stall for as long as any fixed latency. */
word_t control_safe(void);

/* Makes the fields legal: a stall of 0 or above 11 must yield, and a yield allows no reuse. */
word_t control_settle(word_t word);
