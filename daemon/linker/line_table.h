/*
 * What a cubin's DWARF line table says of each function. -lineinfo or -G gives a cubin that table.
 */
#pragma once

#include "base/words.h"
#include "cubin/object.h"

struct function_lines {
	uint32_t symbol;
	char *file;	      /* the source file of the first instruction, or NULL */
	struct words inlined; /* the mangled names of what was inlined into it */
};

struct line_table {
	struct function_lines *items;
	size_t count;
};

/* A damaged table gives fewer facts, and no error. */
struct line_table line_table_read(const struct object *object);
void line_table_free(struct line_table *table);
