/* Names of kernels that are short enough for a terminal, and still tell them apart. */
#pragma once

#include "base/words.h"

/*
 * Gives each demangled name a label: its bare name. Where several have one bare name, the word of
 * its template arguments that the fewest others have is added, as in "elementwise<MulFunctor>".
 */
void labels_make(const struct words *names, struct words *ret);
