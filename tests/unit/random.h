/* A generator whose sequence is the same on every machine. */
#pragma once

#include <stdint.h>

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
	*seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return limit ? (*seed >> 24) % limit : 0;
}
