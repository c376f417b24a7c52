/* Decodes instruction words with nvdisasm, the authority on what a word means. */
#pragma once

#include "base/error.h"
#include "cubin/word.h"

struct decoding {
	const char **texts;  /* by word; NULL for one that is illegal */
	uint64_t *addresses; /* by word: where nvdisasm took it to lie */
	char **storage;
	size_t storage_count;
};

/* Whether nvdisasm leaves the register with an access's memory descriptor out of its text. */
bool oracle_hides_descriptors(uint32_t arch);

/*
 * Decodes the words. Word i counts as lying at address 16 * i. The texts are nvdisasm's, except
 * that a descriptor which it hides is added as a last operand: "LDG.E R0, [R2.64], desc[UR4]".
 */
struct error *oracle_decode(uint32_t arch, const word_t *words, size_t count, struct decoding *ret);

/*
 * Like oracle_decode(), but splits a large input over the cores, so word i lies at
 * ret->addresses[i].
 */
struct error *oracle_decode_anywhere(uint32_t arch, const word_t *words, size_t count,
				     struct decoding *ret);

/* Call decoding_free() even after a failed decode. */
void decoding_free(struct decoding *decoding);

/* Returns nvdisasm's version, such as 13.0.85. */
struct error *oracle_version(char **ret);
