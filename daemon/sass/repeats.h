/* Words that occur more than once, which nvdisasm need only read once. */
#pragma once

#include "cubin/word.h"

/* Returns, for each word, the index of the first equal word. The caller frees the array. */
size_t *repeats_find(const word_t *words, size_t count);
