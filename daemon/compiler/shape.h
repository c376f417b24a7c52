/* A launch's new shape as people type it. docs/shapes.md has the grammar. */
#pragma once

#include "base/words.h"
#include "compiler/signature.h"
#include "wire/shape.h"

enum shape_part { PART_GRID, PART_BLOCK, PART_SHARED, PART_CLUSTER, PART_ARGS, SHAPE_PARTS };

/* "grid", "block", "shared", "cluster" and "args": in flags, comments, requests and files alike. */
extern const char *const shape_part_names[SHAPE_PARTS];

/* A part that is not given is NULL. The struct owns its strings. */
struct shape_text {
	char *parts[SHAPE_PARTS];
};

void shape_text_free(struct shape_text *text);
struct shape_text shape_text_copy(const struct shape_text *text);
bool shape_text_is_empty(const struct shape_text *text);
bool shape_text_equal(const struct shape_text *one, const struct shape_text *other);

/*
 * Returns the flags after `cudalive:` in a line of a comment, or NULL for an ordinary line. `line`
 * has no comment marks.
 */
const char *shape_flags_in(const char *line);

/*
 * Adds a line of flags to what earlier lines have given. `--set NAME=VALUE` and `--same-launch` are
 * accepted only if `settings` and `same_launch`, respectively, are not NULL. The caller puts the
 * file and line before an error.
 */
struct error *shape_flags_parse(const char *line, struct shape_text *text, struct words *settings,
				bool *same_launch);

/*
 * Adds one part to a shape, which starts as all zero. Expressions name the parameters of `old`, and
 * --args fills those of `new`. Both signatures must have every parameter's size.
 */
struct error *shape_compile(struct shape *shape, enum shape_part part, const char *text,
			    const struct signature *old, const struct signature *new);

/* Formats a compiled shape as text that compiles to the same shape, even without names or types. */
struct shape_text shape_format(const struct shape *shape);

/* Whether a compiled shape gives the dimension the same value at every launch. */
bool shape_constant(const struct shape *shape, enum dimension dimension, int64_t *ret);

/* A lower bound on the number of threads in each of the shape's blocks. */
uint64_t shape_fewest_threads(const struct shape *shape);
