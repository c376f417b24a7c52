/* Making what a sandbox loads: a cubin's kernel, with the launch that a captured one leads to. */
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

/* opened_kernel_free() is owed after an error too. */
struct error *kernel_of_cubin(const struct bytes *cubin, const char *name,
			      struct opened_kernel *ret);
void opened_kernel_free(struct opened_kernel *kernel);

/*
 * The launch of `new` that a redirect with that shape makes of the old one. Fails with
 * ERR_INCOMPATIBLE and a clause where there is none.
 */
struct error *kernel_reshape(const struct captured_kernel *launch, const struct opened_kernel *old,
			     const struct opened_kernel *new, const struct shape *shape,
			     struct captured_kernel *ret);

/*
 * Whether a sandbox gives a variable the program's value. One with an address in it would lead to
 * the program's code or data, so it keeps its own, as a literal does.
 */
bool variable_is_captured(const struct object *object, const struct symbol *symbol);

/*
 * The capture as the sandbox is to load that kernel, with the variables under the cubin's names. It
 * borrows from all three, and the caller frees its `variables`.
 */
struct capture kernel_describe(const struct capture *capture, const struct captured_kernel *kernel,
			       const struct object *object);
