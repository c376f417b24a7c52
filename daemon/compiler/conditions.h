/* NVRTC and nvcc define different macros, so an #if can make them compile different code. */
#pragma once

#include "compiler/flags.h"

/*
 * Gives a macro on which they may differ, and that the source or a header of its own tests; else
 * NULL. The caller frees it.
 */
char *find_compiler_macro(const char *path, const char *text, const struct flags *flags);
