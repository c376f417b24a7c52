/*
 * What a launch may provide although the kernel's attributes do not tell: a cooperative grid, and
 * dynamic shared memory. The launches of a kernel that does not use such a feature are assumed not
 * to provide it.
 */
#pragma once

#include "linker/reach.h"

struct code_of {
	const struct object *object;
	uint32_t section;
};

bool launch_kind_accesses_shared(struct code_of code);

/* Whether device code may launch the kernel. The agent's hooks do not see such launches. */
bool launch_kind_is_by_kernels(struct code_of code);

/* Checks for cooperative and programmatic launches. `name` is the resident kernel's. */
struct error *launch_kind_check(struct code_of new, struct code_of resident, const char *name);

/* Checks for dynamic shared memory. The new code must have no static shared memory. */
struct error *launch_kind_check_shared(struct code_of new, struct code_of resident,
				       const char *name);
