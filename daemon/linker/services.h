/* Finds the services: the driver's device-side printf, assert, malloc and free. */
#pragma once

#include "compiler/build.h"
#include "engine/program.h"
#include "linker/payload.h"

/* A call of a service needs this many registers, which no cubin records. */
enum { SERVICE_REGISTERS = 32 };

/*
 * Services use the top of each thread's stack. The driver starts kernels below that area only once
 * a module that calls a service is loaded, and not in graphs that were made earlier. Where the
 * resident module calls no service, new code leaves this many bytes free by itself.
 */
enum { SERVICE_STACK = 528 };

/* The modules that service_find() may have the program load. The caller zeroes the struct. */
struct service_modules {
	struct build printing, allocating;
};

void service_modules_free(struct service_modules *modules);

/* Without the lock: compiles the module for that service, unless the payload's GPU has it. */
struct error *service_prepare(struct service_modules *modules, const struct catalog *catalog,
			      const struct payload *payload, const char *name);

/*
 * Finds a service's address, and runs commands of its own. The debugger hides these addresses, so
 * the program is made to load a small module that calls the services, and the address is read from
 * its resident code. The driver sets a service up at the first launch of a kernel that may call it,
 * so that module's kernel is launched once.
 */
struct error *service_find(struct service_modules *modules, struct program *program,
			   const struct payload *payload, const char *name, uint64_t *ret);
