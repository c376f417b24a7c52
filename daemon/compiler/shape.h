/* A launch's new shape as people type it. docs/replace.md has the grammar. */
#pragma once

#include "base/error.h"
#include "wire/shape.h"

enum shape_part { PART_GRID, PART_BLOCK, PART_SHARED, PART_CLUSTER, PART_ARGS, SHAPE_PARTS };

/* "grid", "block", "shared", "cluster" and "args": in flags, comments, requests and files alike. */
extern const char *const shape_part_names[SHAPE_PARTS];

/* A part that is not given is NULL. It owns the others. */
struct shape_text {
	char *parts[SHAPE_PARTS];
};

void shape_text_free(struct shape_text *text);
struct shape_text shape_text_copy(const struct shape_text *text);
bool shape_text_is_empty(const struct shape_text *text);
bool shape_text_equal(const struct shape_text *one, const struct shape_text *other);
