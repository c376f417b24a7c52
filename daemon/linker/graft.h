/*
 * Without -rdc, a kernel and its copies of device functions agree on registers among themselves. So
 * a new copy can serve the resident kernel only if it was compiled along with the very same code.
 * Then it reaches launches that are running already, too.
 */
#pragma once

#include "linker/unit.h"

/* A resident copy, and where its new version lies in the payload. */
struct graft {
	uint64_t offset, target;
};

/*
 * After banks_bind() of a kernel. False if more than its device functions differs. Otherwise lists
 * those that do, which may be none, and has them return to the resident kernel.
 */
bool graft_make(struct unit *unit, const struct cubin_function *new, struct graft **ret,
		size_t *count);
