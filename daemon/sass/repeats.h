/* Words that occur more than once, which nvdisasm need only read once. */
#pragma once

#include "cubin/word.h"

/* For each word, the index of the first that equals it. The caller frees them. */
size_t *repeats_find(const word_t *words, size_t count);
