/* A live module, as new code is linked against it. */
#pragma once

#include "engine/snapshot.h"
#include "linker/origin.h"

struct resident_module {
	struct module *module; /* owned by the snapshot */
	struct object compiled;
	struct object loaded;	/* the same symbols, with their addresses */
	struct origins origins; /* of `compiled`; read by project_resident_module() */
};

/* Call resident_module_free() after an error too. */
struct error *resident_module_open(struct snapshot *snapshot, struct module *module,
				   struct resident_module *ret);
void resident_module_free(struct resident_module *resident_module);

/* The section of the function's code, in the compiled image. */
uint32_t resident_module_section(const struct resident_module *resident_module,
				 const struct function *function);

/*
 * Finds a function by its exact name. Returns NULL if the module has no such function with a
 * section of its own.
 */
struct function *resident_module_function(const struct resident_module *resident_module,
					  const char *name);
