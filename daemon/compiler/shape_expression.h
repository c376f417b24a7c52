/* Reading one integer expression of a shape. This is for the compilers of shapes and of
 * conditions, and for shape_format(). */
#pragma once

#include "compiler/shape.h"

/* "grid.x" and so on. */
extern const char *const dimension_names[DIMENSION_COUNT];

/* By enum shape_op: "+" or "min". NULL for an operand. */
extern const char *const operator_names[SHAPE_CDIV + 1];

/* What an item of --args is wrapped in to give it a type: int32(n / 2). */
struct cast {
	const char *name;
	enum shape_conversion conversion;
	uint16_t size;
};

enum { CAST_COUNT = 10 };
extern const struct cast casts[CAST_COUNT];

struct parser {
	struct shape *shape;
	const char *flag; /* the flag whose value is `text`, without its dashes */
	const char *text, *at;
	const struct signature *old;
	size_t step_count; /* of the whole shape */
	size_t depth, nesting;
};

/* Makes an ERR_INVALID_PARAMS that shows the flag, its text, and the position of `place`. */
struct error *parser_error(const struct parser *parser, const char *place, const char *format, ...)
	PRINTF_LIKE(3, 4) __attribute__((returns_nonnull));

/* Steps over white space, and gives the length of the name or number that follows. */
size_t parser_peek(struct parser *parser);

/* These step over the text if it comes next. A call is a name and an opening parenthesis. */
bool parser_accept(struct parser *parser, char character);
bool parser_accept_call(struct parser *parser, const char *name);
struct error *parser_expect(struct parser *parser, char character);

/* Sets *ret to the index of the old parameter that the next word names, or else to -1. */
struct error *parser_find_argument(struct parser *parser, int64_t *ret);

struct error *parser_push(struct parser *parser, enum shape_op op, int64_t value);

/* Adds the steps of the next expression, with its constant parts worked out. */
struct error *parser_read(struct parser *parser, struct shape_expression *ret);
