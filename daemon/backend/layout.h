/* libcuda's layout, which is learned once for each build of it and kept in the user's cache. */
#pragma once

#include "cuda/walk.h"
#include "wire/wire.h"

/*
 * Fills in the layout of a walk that has its process and its libcuda. Learning takes GPU memory for
 * a moment, and is refused if that would leave less than the reserve.
 */
struct error *layout_find(struct walk *walk, const struct wire_status *status,
			  uint32_t reserve_mib);

/* Like layout_find(), but ignores the cached layout. */
struct error *layout_learn_anew(struct walk *walk, const struct wire_status *status,
				uint32_t reserve_mib);

/* Keeps the agent out of every process with this libcuda, until the layout is learned anew. */
void layout_distrust(const struct walk *walk);
