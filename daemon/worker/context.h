/* Work in the program's own CUDA context, which must be the GPU's primary one and its only one. */
#pragma once

#include "base/text.h"

/*
 * Starts attached, and ends released. Gives the bytes of stack that a launch provides, or 0 if the
 * context is another. With an image, it loads that module for good, and launches its kernel once.
 */
struct error *context_visit(uint32_t device, const struct bytes *image, const char *kernel,
			    uint64_t *stack);
