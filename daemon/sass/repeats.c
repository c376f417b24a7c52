#include "sass/repeats.h"

static uint64_t hash_of(word_t word)
{
	const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t hash = (uint64_t)word * odd;
	hash = (hash ^ hash >> 32 ^ (uint64_t)(word >> 64)) * odd;
	return (hash ^ hash >> 32) * odd >> 32;
}

size_t *repeats_find(const word_t *words, size_t count)
{
	size_t size = 2 * count + 1, *firsts = xcalloc(count, sizeof *firsts);
	autofree size_t *table = xcalloc(size, sizeof *table); /* 1 + an index, or 0 */
	for (size_t i = 0; i < count; i++) {
		size_t at = hash_of(words[i]) % size;
		while (table[at] && words[table[at] - 1] != words[i])
			at = (at + 1) % size;
		if (!table[at])
			table[at] = i + 1;
		firsts[i] = table[at] - 1;
	}
	return firsts;
}
