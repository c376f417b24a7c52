/* samples.cu, from whose code the assembler learns what a compiler writes. */
#pragma once

#include "base/text.h"

/* Gives a cubin, made by nvcc, or else by NVRTC and ptxas. */
struct error *samples_compile(uint32_t arch, struct bytes *ret);
