/* Modules of cudalive-gpu's own, from which it learns libcuda's layout. */
#pragma once

#include "cuda/kernels.h"

enum { MOST_SAMPLE_KERNELS = 5 };

/* Each kernel stores HELPER_SAMPLE_VALUE. The first is HELPER_SAMPLE_KERNEL. */
struct sample {
	struct bytes image;
	CUmodule module;
	CUfunction kernels[MOST_SAMPLE_KERNELS]; /* in no order; lazy loading has loaded none */
	unsigned kernel_count;
};

/* Loads it into the current context, for good: as a library, as the runtime does, or as a module.
 */
struct error *sample_load(unsigned kernel_count, bool as_library, struct sample *ret);

/* Loads HELPER_SAMPLE_KERNEL. */
struct error *sample_kernel(const struct sample *sample, CUfunction *ret);

/* Where HELPER_SAMPLE_VALUE lies in that kernel's code. */
struct error *sample_find_value(const struct sample *sample, uint64_t *ret);

/* What each block of that many has stored, or 0 if they differ. */
struct error *sample_run(CUfunction kernel, int blocks, uint32_t *ret);
