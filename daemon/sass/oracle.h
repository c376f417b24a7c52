/* nvdisasm, as the judge of what a word means. */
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
 * Word i counts as lying at address 16 * i. The texts are nvdisasm's, except that a descriptor
 * which it hides is added as a last operand: "LDG.E R0, [R2.64], desc[UR4]".
 */
struct error *oracle_decode(uint32_t arch, const word_t *words, size_t count, struct decoding *ret);

/* Likewise, but many words are spread over the cores, so each lies at its entry of `addresses`. */
struct error *oracle_decode_anywhere(uint32_t arch, const word_t *words, size_t count,
				     struct decoding *ret);

/* It is owed after an error too. */
void decoding_free(struct decoding *decoding);

/* Such as 13.0.85. */
struct error *oracle_version(char **ret);
