/*
 * Finds which thread of a faulted warp had the bad address. The GPU reports only the warp and the
 * page, so the address is recomputed from each thread's registers.
 */
#pragma once

#include "backend/look.h"

struct bad_access {
	bool has_lane, has_address;
	uint32_t lane;
	uint64_t address;
};

/* Call this within a command, while the fault halts the GPU. `text` is the faulting instruction. */
struct error *fault_address_find(struct live *live, const struct gpu_fault *fault, const char *text,
				 struct bad_access *ret);
