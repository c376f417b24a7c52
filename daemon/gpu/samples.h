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

/*
 * Loads a sample into the current context, permanently: as a library, as the CUDA runtime does, or
 * as a module.
 */
struct error *sample_load(unsigned kernel_count, bool as_library, struct sample *ret);

/* Loads HELPER_SAMPLE_KERNEL. */
struct error *sample_kernel(const struct sample *sample, CUfunction *ret);

/* Finds the offset of HELPER_SAMPLE_VALUE in the code of HELPER_SAMPLE_KERNEL. */
struct error *sample_find_value(const struct sample *sample, uint64_t *ret);

/* Runs the kernel, and gives the value that all blocks have stored, or 0 if the values differ. */
struct error *sample_run(CUfunction kernel, int blocks, uint32_t *ret);
