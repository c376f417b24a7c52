/* The PTX from which a module was compiled, where the program still has it. */
#pragma once

#include <sys/types.h>

#include "cubin/object.h"

/* Where a module may have come from: a process's program and libraries, or else a file. */
struct provenance {
	pid_t pid;
	const char *path;
};

/*
 * Returns the PTX from the module's line information, or else from a fatbin, or else NULL. The
 * caller frees the text.
 */
char *embedded_ptx_find(const struct object *module, const char *kernel, struct provenance origin);
