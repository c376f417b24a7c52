/* From a linear listing to what is stored: the function's slots, and an annex. */
#pragma once

#include "editor/linear_listing.h"

struct layout {
	uint8_t *code;
	struct bytes annex;	/* empty when none is needed */
	size_t annex_code_size; /* without its entries and trailer */
};

/* Whether two linear listings of a function have the same lines in a slot, wherever those lie. */
struct error *layout_compare(const struct linear_listing *old, const struct linear_listing *changed,
			     size_t slot, bool *same);

/*
 * Lays out `changed`. Starts from `code`, which `old` was read from, and changes the slots that
 * differ. Without `old`, lays out all slots. Call layout_free() even after an error.
 */
struct error *layout_make(const struct linear_listing *old, const struct linear_listing *changed,
			  const uint8_t *code, uint64_t annex_offset, struct layout *ret);
void layout_free(struct layout *layout);
