/* cudalive's own kernels. The driver compiles them from PTX, so they fit any architecture. */
#pragma once

#include "gpu/cuda_calls.h"

/* Each loads into the current context, and takes one pointer. */
struct error *kernel_load_invalidate(CUfunction *ret);
struct error *kernel_load_straight(size_t code_size, CUfunction *ret);
struct error *kernel_load_sample(CUfunction *ret);
