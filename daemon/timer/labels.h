/* Names of kernels that are short enough for a terminal, and still tell them apart. */
#pragma once

#include "base/words.h"

/*
 * Gives each demangled name a label: its bare name. If several share a bare name, the rarest word
 * of each one's template arguments is added, as in "elementwise<MulFunctor>".
 */
void labels_make(const struct words *names, struct words *ret);
