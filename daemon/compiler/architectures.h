/* What -arch, -code and -gencode say about the way in which resident code was compiled. */
#pragma once

#include "compiler/flags.h"
#include "cubin/cubin.h"

struct architectures {
	uint32_t virtual_arch; /* as in __CUDA_ARCH__, which may be older than the code's own */
	char *list;	       /* __CUDA_ARCH_LIST__, or NULL. The caller frees it. */
};

/* Flags that cannot have produced code for `arch` are ignored. */
struct architectures architectures_for(const struct flags *flags, uint32_t arch,
				       enum specificity specific);
