/* Where the driver has printf, assert, malloc and free for the GPU. */
#pragma once

#include "compiler/build.h"
#include "engine/program.h"
#include "linker/payload.h"

/* Calling one takes this many, which no cubin tells. */
enum { SERVICE_REGISTERS = 32 };

/*
 * Services use the top of each thread's stack. The driver starts kernels below that only from the
 * load of a module that calls one, and not in graphs that were made before. Where the live module
 * calls none, new code keeps this much clear by itself.
 */
enum { SERVICE_STACK = 528 };

/* The modules that service_find() may have the program load. Starts as all zero. */
struct service_modules {
	struct build printing, allocating;
};

void service_modules_free(struct service_modules *modules);

/* Without the lock: compiles the module for that service, unless the payload's GPU has it. */
struct error *service_prepare(struct service_modules *modules, const struct catalog *catalog,
			      const struct payload *payload, const char *name);

/*
 * Runs commands of its own. The debugger hides these addresses, so the program is made to load a
 * small module that calls them, whose resident code has them. The driver sets a service up at the
 * first launch of a kernel that may call it, so that module's is launched once.
 */
struct error *service_find(struct service_modules *modules, struct program *program,
			   const struct payload *payload, const char *name, uint64_t *ret);
