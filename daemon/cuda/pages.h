/*
 * GPU memory by the virtual memory calls. Unlike cuMemAlloc and cuMemFree, they wait for no work,
 * and can be given an address. The agent has this code too.
 */
#pragma once

#include "cuda/calls.h"

/* On the current context's GPU, where the driver likes. `size` is a multiple of its pages. */
CUresult pages_map(CUdeviceptr *address, size_t size);
void pages_unmap(CUdeviceptr address, size_t size);

/*
 * The two halves of pages_map(). Reserving needs no context. Unless *address is 0, the pages lie
 * there, or the result is CUDA_ERROR_ALREADY_MAPPED.
 */
CUresult pages_reserve(CUdeviceptr *address, size_t size);
CUresult pages_back(CUdeviceptr address, size_t size);
