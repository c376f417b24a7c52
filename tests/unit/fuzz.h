/* Seeded mutation of a valid input. The sanitized build catches what the assertions do not. */
#pragma once

#include "random.h"
#include "unit.h"

/* Says whether it accepted the input, which is followed by a NUL. */
typedef bool fuzz_target(struct bytes *input);

static inline void mutate(struct bytes *input, size_t room, uint64_t *seed)
{
	static const char tokens[] = "0x19afF \n\r\"{}[]:,+-<>().\\\xff";
	size_t at = random_below(seed, input->size), other = random_below(seed, input->size);
	size_t length = 1 + random_below(seed, 12);
	length = MIN(length, input->size - MAX(at, other));
	switch (random_below(seed, 12)) {
	case 0:
		input->size = at;
		break;
	case 1:
		memmove(input->data + at, input->data + at + length, input->size - at - length);
		input->size -= length;
		break;
	case 2:
		length = MIN(length, room - input->size);
		memmove(input->data + at + length, input->data + at, input->size - at);
		input->size += length;
		break;
	case 3:
		memmove(input->data + at, input->data + other, length);
		break;
	case 4:
	case 5:
	case 6:
		input->data[at] = (uint8_t)random_below(seed, 256);
		break;
	default:
		input->data[at] = (uint8_t)tokens[random_below(seed, sizeof tokens)];
	}
}

static inline void fuzz(fuzz_target *target, const void *valid, size_t size, int rounds)
{
	enum { GROWTH = 64 };
	uint64_t seed = 1;
	int accepted = 0;
	for (int round = 0; round < rounds; round++) {
		autofree uint8_t *scratch = xcalloc(size + GROWTH + 1, 1);
		struct bytes input = { memcpy(scratch, valid, size), size };
		for (uint64_t left = round ? 1 + random_below(&seed, 4) : 0; left; left--)
			mutate(&input, size + GROWTH, &seed);
		scratch[input.size] = 0;
		/* An allocation of the exact size, so that a read past the end is caught. */
		autofree uint8_t *exact = input.data = xmemdup(scratch, input.size + 1);
		bool taken = target(&input);
		assert_true((taken || round) && exact);
		accepted += taken;
	}
	assert_in_range(accepted, 2, rounds - 1);
}

static inline bool accepted(struct error *err)
{
	assert_true(!err || *err->message);
	bool none = !err;
	free(err);
	return none;
}
