/* A compiled shape as text again. */
#include <inttypes.h>

#include "compiler/shape_expression.h"

/* How tightly an expression's outermost operator binds. */
enum binding { BINDS_AS_SUM, BINDS_AS_PRODUCT, BINDS_AS_OPERAND };

struct term {
	char *text;
	enum binding binding;
};

static struct term format_operand(struct shape_step step)
{
	if (step.op == SHAPE_NUMBER && step.value == INT64_MIN)
		return (struct term){ xasprintf("%" PRId64 "-1", INT64_MIN + 1), BINDS_AS_SUM };
	char *text = step.op == SHAPE_NUMBER	  ? xasprintf("%" PRId64, step.value)
		     : step.op == SHAPE_DIMENSION ? xstrdup(dimension_names[step.value])
		     : step.op == SHAPE_SIGNED	  ? xasprintf("arg%" PRId64, step.value)
					       : xasprintf("unsigned(arg%" PRId64 ")", step.value);
	return (struct term){ text, BINDS_AS_OPERAND };
}

/* Consumes the term. */
static char *enclose(struct term term, bool needed)
{
	autofree char *text = term.text;
	return needed ? xasprintf("(%s)", text) : TAKE(text);
}

/* Consumes the terms. */
static struct term format_operator(int64_t op, struct term left, struct term right)
{
	bool is_call = op >= SHAPE_MIN;
	enum binding binding = op <= SHAPE_SUBTRACT ? BINDS_AS_SUM : BINDS_AS_PRODUCT;
	autofree char *a = enclose(left, !is_call && left.binding < binding);
	autofree char *b = enclose(right, !is_call && right.binding <= binding);
	if (is_call)
		return (struct term){ xasprintf("%s(%s,%s)", operator_names[op], a, b),
				      BINDS_AS_OPERAND };
	return (struct term){ xasprintf("%s%s%s", a, operator_names[op], b), binding };
}

/* Formats the expression that ends before *end, and moves *end to the expression's start. */
static struct term format_steps(const struct shape_step **end)
{
	struct shape_step step = *--*end;
	if (step.op < SHAPE_ADD)
		return format_operand(step);
	struct term right = format_steps(end);
	return format_operator(step.op, format_steps(end), right);
}

static char *format_expression(const struct shape *shape, struct shape_expression expression)
{
	const struct shape_step *end = shape->steps + expression.first + expression.count;
	return format_steps(&end).text;
}

static char *format_dimensions(const struct shape *shape, enum dimension first, enum dimension last)
{
	char *list = NULL;
	int64_t value;
	if (!shape->dimensions[first].count)
		return NULL;
	while (last > first && shape_constant(shape, last, &value) && value == 1)
		last--;
	for (enum dimension i = first; i <= last; i++) {
		autofree char *text = format_expression(shape, shape->dimensions[i]);
		append_text(&list, "%s%s", list ? "," : "", text);
	}
	return list;
}

/* Formats a float with the fewest digits that give the same bits. */
static char *format_float(int64_t bits, size_t size)
{
	float narrow;
	double value;
	char *text = NULL;
	memcpy(&narrow, &bits, sizeof narrow);
	memcpy(&value, &bits, sizeof value);
	value = size == sizeof narrow ? narrow : value;
	for (int digits = 1; digits <= 17; digits++) {
		free(text);
		text = xasprintf("%.*g", digits, value);
		if (value == (size == sizeof narrow ? strtof(text, NULL) : strtod(text, NULL)))
			break;
	}
	if (!strpbrk(text, ".e"))
		append_text(&text, ".0");
	return text;
}

static char *format_argument(const struct shape *shape, const struct shape_argument *argument)
{
	bool is_literal = argument->conversion == CONVERT_BITS;
	enum shape_conversion conversion = is_literal ? CONVERT_FLOAT : argument->conversion;
	autofree char *text = is_literal
				      ? format_float(shape->steps[argument->expression.first].value,
						     argument->size)
				      : format_expression(shape, argument->expression);
	for (const struct cast *cast = casts; cast < casts + CAST_COUNT; cast++)
		if (cast->conversion == conversion && cast->size == argument->size)
			return xasprintf("%s(%s)", cast->name, text);
	return TAKE(text);
}

struct shape_text shape_format(const struct shape *shape)
{
	struct shape_text text = { {
		[PART_GRID] = format_dimensions(shape, GRID_X, GRID_Z),
		[PART_BLOCK] = format_dimensions(shape, BLOCK_X, BLOCK_Z),
		[PART_SHARED] = format_dimensions(shape, SHARED_BYTES, SHARED_BYTES),
		[PART_CLUSTER] = format_dimensions(shape, CLUSTER_X, CLUSTER_Z),
		[PART_ARGS] = shape->has_arguments ? xstrdup("") : NULL,
	} };
	for (size_t i = 0; i < shape->argument_count; i++) {
		autofree char *item = format_argument(shape, &shape->arguments[i]);
		append_text(&text.parts[PART_ARGS], "%s%s", i ? "," : "", item);
	}
	return text;
}
