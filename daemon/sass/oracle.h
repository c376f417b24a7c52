/* nvdisasm, as the judge of what a word means. */
#pragma once

#include "base/error.h"
#include "engine/word.h"

struct decoding {
	const char **texts; /* by word; NULL for one that is illegal */
	char *storage;
};

/* Word i counts as lying at address 16 * i. */
struct error *oracle_decode(uint32_t arch, const word_t *words, size_t count, struct decoding *ret);
void decoding_free(struct decoding *decoding);

/* Such as 13.0.85. */
struct error *oracle_version(char **ret);
