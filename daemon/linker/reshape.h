/* The shape that a kernel's new code is to be launched with. */
#pragma once

#include "compiler/build.h"
#include "compiler/shape.h"
#include "linker/needs.h"
#include "linker/resident_module.h"

struct reshape {
	const struct shape_text *given; /* from the request; each part overrides a comment's */
	struct build *build;
	struct build *baseline;	     /* the source as the program was built from it, or NULL */
	const struct object *object; /* made from `build` */
	const char *from;	     /* the new kernel's mangled name in `object` */
	const struct resident_module *resident_module;
	struct function *kernel; /* in the resident module */
};

/*
 * Takes the shape from the request and from a comment above the new kernel. *text is empty if
 * neither gives one. Otherwise *text has a name such as `arg2` for each parameter, so it gives the
 * same shape when passed as `given` later with the cubin alone. Without --args, the two kernels'
 * parameters must agree. Call shape_text_free() after an error too.
 */
struct error *reshape_resolve(const struct reshape *reshape, struct shape_text *text,
			      struct shape *ret);

/* What the two kernels' names and sources tell of the old one's parameters. */
struct signature reshape_old_signature(const struct reshape *reshape, bool has_args);

/*
 * Returns the signature that a kernel's mangled name gives, with an item and a size for each
 * parameter.
 */
struct signature signature_of_kernel(const char *name, const struct needs *needs);

/* Whether a comment above the kernel in the source states a shape. `name` is mangled. */
bool reshape_is_stated(struct build *build, const char *name);

/* Whether the comment above the kernel states --args, or has a mistake that may hide --args. */
bool reshape_states_args(struct build *build, const char *name);

/* Adds a warning for each cudalive: comment of the source or its headers that is above no kernel.
 */
void reshape_warn_of_strays(struct build *build, struct words *warnings);
