/*
 * Without -rdc, a kernel and its copies of device functions agree on registers among themselves. So
 * a new copy can serve the resident kernel only if it was compiled along with the very same kernel
 * code. Such a copy is a graft. A graft also takes effect in launches that are already running.
 */
#pragma once

#include "linker/unit.h"

/* The offset of a function's copy in the resident kernel, and of its new version in the payload. */
struct graft {
	uint64_t offset, target;
};

/*
 * Call this after banks_bind() of a kernel. Returns false if more than the kernel's device
 * functions differs. Otherwise lists the functions that differ, which may be none, and makes them
 * return to the resident kernel.
 */
bool graft_make(struct unit *unit, const struct cubin_function *new, struct graft **ret,
		size_t *count);
