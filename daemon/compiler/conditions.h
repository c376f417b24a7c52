/* NVRTC and nvcc define different macros, so an #if can make them compile different code. */
#pragma once

#include "compiler/flags.h"

/*
 * Returns a macro that the source or one of its own headers tests, and on which the two compilers
 * may differ, or else NULL. The caller frees the name.
 */
char *find_compiler_macro(const char *path, const char *text, const struct flags *flags);
