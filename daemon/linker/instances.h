/* Making a source define the instances of its templates that a program has from other files. */
#pragma once

#include "compiler/build.h"

struct instance {
	char *name; /* the stable name */
	char *line; /* its explicit instantiation; NULL if C++ has no words for its types */
	struct error *failure; /* why the source cannot define it */
};

struct instances {
	struct instance *items;
	size_t count;
	char *text; /* for struct variant: the lines of those without a failure; or NULL */
};

/* The explicit instantiation of a function by its stable name, or NULL. The caller frees it. */
char *instance_line(const char *name, bool is_kernel);

const struct instance *instances_find(const struct instances *instances, const char *name);
void instances_add(struct instances *instances, const char *name);

/*
 * Compiles the source with the instances of kernels, until those that fail are known and left out.
 * Adds the mangled names of all the kernels that it then defines.
 */
struct error *instances_compile(struct instances *instances, struct build *build,
				struct variant variant, struct words *kernels);
void instances_free(struct instances *instances);
