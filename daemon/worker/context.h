/* Work in the program's own CUDA context, which must be the GPU's primary one and its only one. */
#pragma once

#include "base/text.h"

/*
 * Call it with the debugger held, which it releases. Sets *stack to the bytes of stack that a
 * launch provides, or to 0 if the program uses another context. Given an image, it loads that
 * module permanently, and launches its kernel once.
 */
struct error *context_visit(uint32_t device, const struct bytes *image, const char *kernel,
			    uint64_t *stack);
