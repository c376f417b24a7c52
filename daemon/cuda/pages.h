/*
 * Allocates GPU memory by the virtual memory calls. Unlike cuMemAlloc and cuMemFree, they wait for
 * no work, and can be given an address. The agent links this code too.
 */
#pragma once

#include "cuda/calls.h"

/*
 * Maps memory on the current context's GPU, at any address. `size` is a multiple of the page size.
 */
CUresult pages_map(CUdeviceptr *address, size_t size);
void pages_unmap(CUdeviceptr address, size_t size);

/*
 * The two halves of pages_map(). Reserving needs no context. Unless *address is 0, the pages lie
 * there, or the result is CUDA_ERROR_ALREADY_MAPPED.
 */
CUresult pages_reserve(CUdeviceptr *address, size_t size);
CUresult pages_back(CUdeviceptr address, size_t size);
