/*
 * A function as it runs, in one piece. A slot with several lines holds a branch to them, in an
 * annex; a slot with none holds EMPTY_SLOT. In a linear listing the lines are back in order, and
 * each branch is encoded as if they lay that way.
 */
#pragma once

#include "editor/listing.h"
#include "editor/slot_map.h"
#include "engine/patch.h"

/* "@!PT NOP" with a stall of 1. */
#define EMPTY_SLOT ((word_t)0x000fe20000000000 << 64 | 0xf918)

/*
 * An annex holds its detours, each followed by a branch to the next slot; then an entry for each
 * detour, and the trailer. A detour is the lines of a slot that has more than one.
 */
struct annex_entry {
	uint32_t slot, lines, own, unused;
};

struct annex_trailer {
	uint32_t version, entries, unused[2];
};

enum { ANNEX_VERSION = 1 };

struct linear_listing {
	uint32_t arch;
	struct listing listing;
	struct slot_map slot_map;
};

/*
 * The annexes are as patch_list_annexes() gives them, and `known` is as for listing_remake(). Call
 * linear_listing_free() even after an error.
 */
struct error *linear_listing_read(uint32_t arch, const struct bytes *code,
				  const struct annex *annexes, size_t annex_count,
				  const struct listing *known, struct linear_listing *ret);
void linear_listing_free(struct linear_listing *linear);

/* Returns the word of each line. The caller frees the array. */
word_t *linear_listing_words(const struct linear_listing *linear);

/* Returns the byte offset of the line's slot in the function. */
uint64_t linear_listing_offset(const struct linear_listing *linear, size_t line);
