/*
 * What a launch may provide although the kernel's attributes do not tell: a cooperative grid, and
 * dynamic shared memory. The launches of a kernel that does not use one are taken to lack it.
 */
#pragma once

#include "linker/reach.h"

struct code_of {
	const struct object *object;
	uint32_t section;
};

bool launch_kind_accesses_shared(struct code_of code);

/* Whether kernels may launch it, which no hook sees. */
bool launch_kind_is_by_kernels(struct code_of code);

/* Checks for cooperative and programmatic launches. `name` is the resident kernel's. */
struct error *launch_kind_check(struct code_of new, struct code_of resident, const char *name);

/* For new code that has no static shared memory. */
struct error *launch_kind_check_shared(struct code_of new, struct code_of resident,
				       const char *name);
