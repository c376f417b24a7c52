/* A live module, as new code is linked against it. */
#pragma once

#include "engine/snapshot.h"
#include "linker/origin.h"

struct host {
	struct module *module; /* the snapshot's */
	struct object compiled;
	struct object loaded;	/* the same symbols, with their addresses */
	struct origins origins; /* of the first; read by project_host() */
};

/* host_free() is owed after an error too. */
struct error *host_open(struct snapshot *snapshot, struct module *module, struct host *ret);
void host_free(struct host *host);

/* The section of the function's code, in the compiled image. */
uint32_t host_section(const struct host *host, const struct function *function);

/* By its exact name; NULL if the module has no function of its own by that. */
struct function *host_function(const struct host *host, const char *name);
