/* Making a source define the instances of its templates that a program has from other files. */
#pragma once

#include "compiler/build.h"

struct instance {
	char *name; /* the stable name */
	char *line; /* the explicit instantiation; NULL if its types cannot be named in C++ */
	struct error *failure; /* why the source cannot define the instance */
};

struct instances {
	struct instance *items;
	size_t count;
	char *text; /* variant.instance: the lines of the instances without a failure, or NULL */
};

/* The explicit instantiation of a function by its stable name, or NULL. The caller frees it. */
char *instance_line(const char *name, bool is_kernel);

const struct instance *instances_find(const struct instances *instances, const char *name);
void instances_add(struct instances *instances, const char *name);

/*
 * Compiles the source with the kernel instances, and repeats without those that fail. Adds the
 * mangled names of all the kernels that the source then defines to `kernels`.
 */
struct error *instances_compile(struct instances *instances, struct build *build,
				struct variant variant, struct words *kernels);
void instances_free(struct instances *instances);
