/* Finds the kernels into which a function was inlined, from the modules' line information. */
#pragma once

#include "engine/snapshot.h"

/*
 * Returns an error that names the kernels into which the function `text` was inlined, or NULL if
 * none is known.
 */
struct error *inlined_explain(struct snapshot *snapshot, const char *text);
