/* What can be replaced: kernels, and device functions. */
#pragma once

#include "engine/program.h"

struct subject {
	struct module *module;
	const char *name;	   /* mangled; the catalog's */
	struct function *function; /* NULL when only kernels have copies of it */
};

/* By what people type, as location_find() takes it. It is loaded. */
struct error *subject_find(const struct catalog *catalog, const char *text, struct subject *ret);

/* All the loaded ones with this mangled name. The caller frees the array. */
size_t subjects_named(const struct catalog *catalog, const char *name, struct subject **ret);

/* The replacement of it that is in place, or NULL. */
const struct patch *subject_patch(const struct program *program, const struct subject *subject);

bool subject_is_kernel(const struct subject *subject);
