/* The symbols whose addresses the loader gives to a function's instructions. */
#pragma once

#include "cubin/object.h"
#include "editor/revision.h"

/* Starts as all zero, and names nothing until it has been read. */
struct references {
	struct object object;
	const struct relocation **in_code;  /* by slot */
	const struct relocation **in_table; /* by entry of constant bank 4, which holds addresses */
	size_t table_size;
};

/*
 * Reads the relocations of `image`, the module as compiled, and takes ownership of it. An image
 * with damaged tables yields no symbols.
 */
void references_read(struct bytes *image, const struct revision *revision, struct references *ret);
void references_free(struct references *references);

/* What that line of the revision's old linear listing refers to, or NULL. The caller frees it. */
char *references_text(const struct references *references, const struct revision *revision,
		      size_t index);
