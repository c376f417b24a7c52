/*
 * cudalive's own kernels. The driver compiles them from PTX, so they fit any architecture. The
 * agent has this code too, so it reports a lack of memory and does not abort.
 */
#pragma once

#include "cuda/calls.h"

#define PTX_HEADER ".version 7.0\n.target sm_70\n.address_size 64\n"

/* The start of a kernel that takes one pointer, which it has in p. */
#define PTX_ENTRY(name)                                                                            \
	".visible .entry " name "(.param .u64 out) {\n"                                            \
	".reg .b32 a, b; .reg .b64 p, q; .reg .pred keep; ld.param.u64 p, [out];\n"

#define INVALIDATE_KERNEL "cudalive_invalidate"
#define STRAIGHT_KERNEL "cudalive_straight"

/* Each makes a cubin for the current context's GPU. The caller frees its data, also after an error.
 */
struct error *kernel_compile(const char *ptx, bool optimise, struct bytes *ret);
struct error *kernel_make_invalidate(struct bytes *ret);
struct error *kernel_make_straight(int sm_count, struct bytes *ret);

/*
 * Compiles a kernel that has a fence, and turns its one `pmevent 0` into an invalidation of the
 * SM's instruction cache.
 */
struct error *kernel_make_sweeping(const char *ptx, struct bytes *ret);

/*
 * Loads a kernel into the current context. The load waits for all work that is queued there, and
 * launches wait meanwhile.
 */
struct error *kernel_load(const struct bytes *cubin, const char *name, CUfunction *ret);

/* Launches a kernel that starts as PTX_ENTRY does, with a warp in each block. */
struct error *kernel_launch(CUfunction kernel, int blocks, CUstream stream, CUdeviceptr argument);
