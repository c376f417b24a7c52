/* Finding the lines that two texts have in common. */
#pragma once

#include "editor/slot_map.h"

struct keys {
	char **items; /* a line whose key is NULL pairs with none */
	size_t count;
};

void keys_free(struct keys *keys);

/*
 * `partners` has, for each new line, the index of an old line or NOWHERE, in rising order. Between
 * the existing pairs, align() adds pairs of lines with equal keys.
 */
void align(const struct keys *old, const struct keys *fresh, size_t *partners);
