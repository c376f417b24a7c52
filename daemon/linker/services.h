/* Where the driver has printf, assert, malloc and free for the GPU. */
#pragma once

#include "engine/program.h"

/* Calling one takes this much of the launch, which no cubin tells. */
enum { SERVICE_REGISTERS = 32, SERVICE_STACK = 256 };

/*
 * Runs commands of its own. The debugger hides these addresses, so the program is made to load a
 * small module that calls them, whose resident code has them. The driver sets a service up at the
 * first launch of a kernel that may call it, so that module's is launched once.
 */
struct error *service_find(struct program *program, uint32_t device, uint32_t arch,
			   const char *name, uint64_t *ret);
