/*
 * Preparing what a sandbox loads: a cubin's kernel, with a launch derived from a captured launch.
 */
#pragma once

#include "capture/capture.h"
#include "cubin/object.h"
#include "linker/needs.h"

/* A kernel of a cubin. */
struct opened_kernel {
	struct object object;
	uint32_t section;
	struct needs needs;
};

/* Call opened_kernel_free() even after an error. */
struct error *kernel_of_cubin(const struct bytes *cubin, const char *name,
			      struct opened_kernel *ret);
void opened_kernel_free(struct opened_kernel *kernel);

/*
 * Computes the launch of `new` that a redirect with `shape` would make from `launch`. If no such
 * launch is possible, fails with ERR_INCOMPATIBLE and a clause that gives the reason.
 */
struct error *kernel_reshape(const struct captured_kernel *launch, const struct opened_kernel *old,
			     const struct opened_kernel *new, const struct shape *shape,
			     struct captured_kernel *ret);

/*
 * Whether a sandbox gives a variable the program's value. A variable with a relocation would point
 * to the program's code or data, so it keeps its initial value, as a literal does.
 */
bool variable_is_captured(const struct object *object, const struct symbol *symbol);

/*
 * Describes the capture for loading `kernel` into a sandbox, with the variables under the cubin's
 * names. The result borrows from all three arguments, and the caller frees its `variables`.
 */
struct capture kernel_describe(const struct capture *capture, const struct captured_kernel *kernel,
			       const struct object *object);
