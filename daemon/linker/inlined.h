/* Where a function that has no code of its own has gone, by the modules' line information. */
#pragma once

#include "engine/snapshot.h"

/* An error that names the kernels into which it was inlined; NULL if none is
 * known. */
struct error *inlined_explain(struct snapshot *snapshot, const char *text);
