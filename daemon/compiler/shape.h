/* A launch's new shape as people type it. docs/shapes.md has the grammar. */
#pragma once

#include "base/words.h"
#include "compiler/signature.h"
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

/*
 * Of a line of a comment, without its comment marks: the flags after `cudalive:`, or NULL if the
 * line is an ordinary one.
 */
const char *shape_flags_in(const char *line);

/*
 * Adds a line of flags to what earlier lines have given. `--set NAME=VALUE` and `--same-launch` are
 * known only if they have somewhere to go. The caller puts the file and line before an error.
 */
struct error *shape_flags_parse(const char *line, struct shape_text *text, struct words *settings,
				bool *same_launch);

/*
 * Adds one part to a shape, which starts as all zero. Expressions name the parameters of `old`, and
 * --args fills those of `new`. Both signatures have every size.
 */
struct error *shape_compile(struct shape *shape, enum shape_part part, const char *text,
			    const struct signature *old, const struct signature *new);

/* Of a compiled shape: text that compiles to it again, even if no names or types are known. */
struct shape_text shape_format(const struct shape *shape);

/* Whether a compiled shape gives the dimension the same value at every launch. */
bool shape_constant(const struct shape *shape, enum dimension dimension, int64_t *ret);

/* A number of threads that each of its blocks has at least. */
uint64_t shape_fewest_threads(const struct shape *shape);
