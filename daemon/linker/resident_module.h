/* A live module, as new code is linked against it. */
#pragma once

#include "engine/snapshot.h"
#include "linker/origin.h"

struct resident_module {
	struct module *module; /* the snapshot's */
	struct object compiled;
	struct object loaded;	/* the same symbols, with their addresses */
	struct origins origins; /* of the first; read by project_resident_module() */
};

/* resident_module_free() is owed after an error too. */
struct error *resident_module_open(struct snapshot *snapshot, struct module *module,
				   struct resident_module *ret);
void resident_module_free(struct resident_module *resident_module);

/* The section of the function's code, in the compiled image. */
uint32_t resident_module_section(const struct resident_module *resident_module,
				 const struct function *function);

/* By its exact name; NULL if the module has no function of its own by that. */
struct function *resident_module_function(const struct resident_module *resident_module,
					  const char *name);
