/* What the parts of the simulated driver API share. */
#pragma once

#include <cuda.h>

#include "machine.h"

struct CUctx_st {
	uint32_t device;
};

struct CUfunc_st {
	uint64_t address;
	uint32_t device;
	uint64_t banks[BANK_COUNT];
	size_t parameter_count; /* every parameter is taken to be a pointer */
	uint32_t registers, static_shared;
	bool prints;
	CUmodule module;
};

uint32_t current_device(void);
