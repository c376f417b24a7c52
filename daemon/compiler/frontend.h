/* From CUDA C++ to PTX: with NVRTC, which is quicker, or with nvcc when that cannot do it. */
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

/* What a compiler that has failed said, with a line before it. */
struct error *compile_failure(const char *path, const char *said) __attribute__((returns_nonnull));
