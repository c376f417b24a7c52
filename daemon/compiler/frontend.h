/* Compiles CUDA C++ to PTX with NVRTC, which is quicker, or with nvcc when NVRTC cannot do it. */
#pragma once

#include "compiler/flags.h"
#include "cubin/cubin.h"

struct translation {
	const char *path, *text;
	const struct flags *flags;
	uint32_t arch;
	enum specificity specific;
	const char *arch_list; /* as in struct variant */
	bool separate, by_nvrtc;
};

/* The caller frees *ptx. */
struct error *frontend_run(const struct translation *translation, char **ptx,
			   const char **compiler);

/* Makes an error from a failed compiler's output, with a line of explanation before it. */
struct error *compile_failure(const char *path, const char *said) __attribute__((returns_nonnull));
