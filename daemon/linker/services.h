/* Where the driver has printf, assert, malloc and free for the GPU. */
#pragma once

#include "engine/program.h"

/* Calling one takes this many, which no cubin tells. */
enum { SERVICE_REGISTERS = 32 };

/*
 * Services use the top of each thread's stack. The driver starts kernels below that only from the
 * load of a module that calls one, and not in graphs that were made before. Where the live module
 * calls none, new code keeps this much clear by itself.
 */
enum { SERVICE_STACK = 528 };

/*
 * Runs commands of its own. The debugger hides these addresses, so the program is made to load a
 * small module that calls them, whose resident code has them. The driver sets a service up at the
 * first launch of a kernel that may call it, so that module's is launched once.
 */
struct error *service_find(struct program *program, uint32_t device, uint32_t arch,
			   const char *name, uint64_t *ret);
