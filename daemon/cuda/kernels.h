/*
 * cudalive's own kernels. The driver compiles them from PTX, so they fit any architecture. The
 * agent has this code too, so it reports a lack of memory and does not abort.
 */
#pragma once

#include "cuda/calls.h"

/* Each loads into the current context, and takes one pointer. */
struct error *kernel_load_invalidate(CUfunction *ret);
struct error *kernel_load_straight(int sm_count, CUfunction *ret);
struct error *kernel_load_sample(CUfunction *ret);

/* A kernel that has a fence, and whose one pmevent 0 is to empty the SM's instruction cache. */
struct error *kernel_load_sweeping(const char *ptx, const char *name, CUfunction *ret);

/* Launches one of the first three with a warp in each block, and waits for its end. */
struct error *kernel_run(CUfunction kernel, int blocks, CUstream stream, CUdeviceptr argument);
