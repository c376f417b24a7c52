/* The parts of a shape: lists of dimensions, and the list of arguments. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "compiler/shape_expression.h"

enum { MOST_THREADS = 1024, LONGEST_PART = 16384 };

/* For each dimension, a limit that no GPU exceeds. */
static const int64_t most[DIMENSION_COUNT] = {
	INT32_MAX, UINT16_MAX, UINT16_MAX, MOST_THREADS, MOST_THREADS,
	64,	   INT32_MAX,  INT32_MAX,  UINT16_MAX,	 UINT16_MAX,
};

static bool is_constant(const struct shape *shape, struct shape_expression expression, int64_t *ret)
{
	if (expression.count != 1 || shape->steps[expression.first].op != SHAPE_NUMBER)
		return false;
	*ret = shape->steps[expression.first].value;
	return true;
}

bool shape_constant(const struct shape *shape, enum dimension dimension, int64_t *ret)
{
	return is_constant(shape, shape->dimensions[dimension], ret);
}

uint64_t shape_fewest_threads(const struct shape *shape)
{
	uint64_t threads = 1;
	int64_t value;
	for (enum dimension i = BLOCK_X; i <= BLOCK_Z; i++)
		threads *= shape_constant(shape, i, &value) ? (uint64_t)value : 1;
	return threads;
}

static struct error *add_single(struct parser *parser, enum shape_op op, int64_t value,
				struct shape_expression *ret)
{
	*ret = (struct shape_expression){ (uint16_t)parser->step_count, 1 };
	parser->depth = 0;
	return parser_push(parser, op, value);
}

static struct error *expect_end(struct parser *parser, const char *advice)
{
	parser_peek(parser);
	if (!*parser->at)
		return NULL;
	return parser_error(parser, parser->at, "%s",
			    *parser->at == ','	 ? advice
			    : *parser->at == ')' ? "this ')' closes nothing; remove it"
						 : "a comma or one of + - * / % is missing");
}

static struct error *read_dimension(struct parser *parser, enum dimension dimension)
{
	int64_t value, least = dimension != SHARED_BYTES;
	parser_peek(parser);
	const char *place = parser->at;
	TRY(parser_read(parser, &parser->shape->dimensions[dimension]));
	if (shape_constant(parser->shape, dimension, &value) &&
	    (value < least || value > most[dimension]))
		return parser_error(parser, place,
				    "no launch can have %" PRId64 " as %s; give from %" PRId64
				    " to %" PRId64,
				    value, dimension_names[dimension], least, most[dimension]);
	return NULL;
}

static struct error *check_together(const struct parser *parser)
{
	const struct shape *shape = parser->shape;
	int64_t grid, cluster;
	if (shape_fewest_threads(shape) > MOST_THREADS)
		return parser_error(parser, parser->text,
				    "no block can have %" PRIu64 " threads; give at most %d",
				    shape_fewest_threads(shape), MOST_THREADS);
	for (int i = 0; i < 3; i++)
		if (shape_constant(shape, GRID_X + i, &grid) &&
		    shape_constant(shape, CLUSTER_X + i, &cluster) && grid % cluster)
			return parser_error(parser, parser->text,
					    "%s is %" PRId64 "; make it a multiple of %s, which is "
					    "%" PRId64,
					    dimension_names[GRID_X + i], grid,
					    dimension_names[CLUSTER_X + i], cluster);
	return NULL;
}

static struct error *read_dimensions(struct parser *parser, enum dimension first, size_t count)
{
	bool more = true;
	for (enum dimension i = first; i < first + count; i++) {
		more = i == first || (more && parser_accept(parser, ','));
		TRY(more ? read_dimension(parser, i)
			 : add_single(parser, SHAPE_NUMBER, 1, &parser->shape->dimensions[i]));
	}
	TRY(expect_end(parser, count == 1 ? "there is a second expression; give one"
					  : "there is a fourth expression; give one to three"));
	return check_together(parser);
}

/* One item of --args, and the new kernel's parameter that it fills. */
struct item {
	const char *place;
	size_t index;
	const struct formal *target;
	struct shape_argument *argument;
};

static struct error *mismatch(const struct parser *parser, const struct item *item,
			      const char *what, uint32_t size, const char *advice)
{
	const struct formal *target = item->target;
	autofree char *name =
		target->name ? xasprintf("%.80s", target->name) : xasprintf("%zu", item->index);
	return parser_error(parser, item->place,
			    "this is %s with %u bytes, and the new kernel's parameter %s is %s "
			    "with %u; %s",
			    what, size, name, type_kind_name(target->kind), target->size, advice);
}

static bool ends_item(const char *at)
{
	at += strspn(at, " \t\r\n");
	return !*at || *at == ',';
}

static struct error *read_copy(struct parser *parser, const struct item *item, int64_t index)
{
	const struct formal *source = &parser->old->items[index];
	parser->at += parser_peek(parser);
	if (source->size != item->target->size ||
	    !type_kinds_suit(source->kind, item->target->kind))
		return mismatch(
			parser, item, type_kind_name(source->kind), source->size,
			"check the order, or convert an integer, as in int64(n) or float(n)");
	item->argument->conversion = CONVERT_COPY;
	return add_single(parser, SHAPE_SIGNED, index, &item->argument->expression);
}

/* Gives the end of a float literal with its sign and suffix, or NULL if none starts there. */
static const char *skip_float(const char *at)
{
	const char *digits = at + (*at == '-');
	char *end;
	if (!isdigit((uint8_t)digits[*digits == '.']) ||
	    !strchr(".e", tolower((uint8_t)digits[strspn(digits, "0123456789")])))
		return NULL;
	(void)strtod(at, &end);
	if (end == digits + strspn(digits, "0123456789"))
		return NULL;
	return end + (tolower((uint8_t)*end) == 'f');
}

static struct error *read_float(struct parser *parser, const struct item *item, const char *end)
{
	float narrow = strtof(parser->at, NULL);
	double wide = strtod(parser->at, NULL);
	bool is_narrow = item->target->size == sizeof narrow;
	int64_t bits = 0;
	if (is_narrow ? isinf(narrow) : isinf(wide))
		return parser_error(parser, parser->at, "this is too large for a %s; give less",
				    is_narrow ? "float" : "double");
	memcpy(&bits, is_narrow ? (void *)&narrow : (void *)&wide, item->target->size);
	parser->at = end;
	item->argument->conversion = CONVERT_BITS;
	return add_single(parser, SHAPE_NUMBER, bits, &item->argument->expression);
}

static bool fits(int64_t value, const struct cast *cast)
{
	int bits = 8 * cast->size;
	if (cast->conversion == CONVERT_SIGNED)
		return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
	return cast->conversion == CONVERT_FLOAT ||
	       (value >= 0 && (bits == 64 || !(value >> bits)));
}

/*
 * Reads a float literal or an integer expression. A float literal must be followed by `closer`, or
 * by the end of the item if `closer` is 0.
 */
static struct error *read_value(struct parser *parser, const struct item *item,
				const struct cast *cast, char closer)
{
	int64_t value = 0;
	parser_peek(parser);
	const char *end = cast->conversion == CONVERT_FLOAT ? skip_float(parser->at) : NULL;
	if (end && (closer ? end[strspn(end, " \t\r\n")] == closer : ends_item(end)))
		return read_float(parser, item, end);
	item->argument->conversion = cast->conversion;
	TRY(parser_read(parser, &item->argument->expression));
	bool constant = is_constant(parser->shape, item->argument->expression, &value);
	if (item->target->kind == TYPE_POINTER && (!constant || value))
		return mismatch(parser, item, "an integer", cast->size,
				"give one of the old launch's pointers, or 0");
	if (constant && !fits(value, cast))
		return parser_error(parser, item->place,
				    "%" PRId64 " does not fit %s; give a value that does", value,
				    cast->name);
	return NULL;
}

static struct error *read_cast(struct parser *parser, const struct item *item,
			       const struct cast *cast)
{
	const struct formal *target = item->target;
	enum type_kind kind = cast->conversion == CONVERT_FLOAT ? TYPE_FLOAT : TYPE_WORD;
	if (cast->size != target->size || !type_kinds_suit(kind, target->kind))
		return mismatch(parser, item, kind == TYPE_FLOAT ? "a float" : "an integer",
				cast->size, "convert to that type");
	TRY(read_value(parser, item, cast, ')'));
	return parser_expect(parser, ')');
}

static const struct cast *cast_for(const struct formal *target)
{
	static const enum shape_conversion conversions[TYPE_RECORD + 1] = {
		[TYPE_SIGNED] = CONVERT_SIGNED,	    [TYPE_WORD] = CONVERT_SIGNED,
		[TYPE_UNSIGNED] = CONVERT_UNSIGNED, [TYPE_POINTER] = CONVERT_UNSIGNED,
		[TYPE_FLOAT] = CONVERT_FLOAT,
	};
	for (const struct cast *cast = casts; cast < casts + CAST_COUNT; cast++)
		if (cast->conversion == conversions[target->kind] && cast->size == target->size)
			return cast;
	return NULL;
}

static struct error *read_item(struct parser *parser, const struct item *item)
{
	int64_t index;
	TRY(parser_find_argument(parser, &index));
	size_t length = parser_peek(parser);
	if (index >= 0 && ends_item(parser->at + length))
		return read_copy(parser, item, index);
	for (const struct cast *cast = casts; cast < casts + CAST_COUNT; cast++)
		if (parser_accept_call(parser, cast->name))
			return read_cast(parser, item, cast);
	const struct cast *cast = cast_for(item->target);
	const char *end = skip_float(parser->at);
	if (end && ends_item(end) && item->target->kind != TYPE_FLOAT)
		return mismatch(parser, item, "a float", tolower((uint8_t)end[-1]) == 'f' ? 4 : 8,
				"if that is a float, write float(X) or double(X)");
	if (cast)
		return read_value(parser, item, cast, 0);
	TRY(parser_read(parser, &item->argument->expression));
	return mismatch(parser, item, "an integer", sizeof(int64_t),
			"give an old argument of that type, or name the type, as in int32(X) or "
			"float(X)");
}

static size_t count_items(const char *text)
{
	size_t count = text[strspn(text, " \t\r\n")] != 0;
	for (int depth = 0; *text; text++) {
		depth += (*text == '(') - (*text == ')');
		count += *text == ',' && depth <= 0;
	}
	return count;
}

static struct error *read_arguments(struct parser *parser, const struct signature *new)
{
	struct shape *shape = parser->shape;
	size_t count = count_items(parser->text);
	if (new->count > SHAPE_ARGUMENTS)
		return error_new(
			ERR_LIMIT,
			"the new kernel has %zu parameters, and --args can fill %d; gather "
			"some in a struct",
			new->count, SHAPE_ARGUMENTS);
	if (count != new->count)
		return parser_error(parser, strchr(parser->text, 0),
				    "the list has %zu item%s, and the new kernel %zu parameter%s; "
				    "give one item for each",
				    count, count == 1 ? "" : "s", new->count,
				    new->count == 1 ? "" : "s");
	shape->has_arguments = true;
	shape->argument_count = (uint32_t)count;
	for (size_t i = 0; i < count; i++) {
		if (i && !parser_accept(parser, ','))
			return parser_error(parser, parser->at,
					    "a comma or one of + - * / %% is missing");
		parser_peek(parser);
		shape->arguments[i].size = (uint16_t) new->items[i].size;
		TRY(read_item(parser, &(struct item){ parser->at, i, &new->items[i],
						      &shape->arguments[i] }));
	}
	return expect_end(parser, "there is an item too many; give one for each parameter");
}

static size_t count_steps(const struct shape *shape)
{
	size_t count = 0;
	for (size_t i = 0; i < DIMENSION_COUNT; i++)
		count += shape->dimensions[i].count;
	for (size_t i = 0; i < shape->argument_count; i++)
		count += shape->arguments[i].expression.count;
	return count;
}

struct error *shape_compile(struct shape *shape, enum shape_part part, const char *text,
			    const struct signature *old, const struct signature *new)
{
	static const enum dimension firsts[] = { GRID_X, BLOCK_X, SHARED_BYTES, CLUSTER_X };
	struct parser parser = {
		shape, shape_part_names[part], text, text, old, count_steps(shape)
	};
	if (strnlen(text, LONGEST_PART + 1) > LONGEST_PART)
		return error_new(ERR_LIMIT, "--%s has more than %d bytes; shorten it",
				 shape_part_names[part], LONGEST_PART);
	return part == PART_ARGS
		       ? read_arguments(&parser, new)
		       : read_dimensions(&parser, firsts[part], part == PART_SHARED ? 1 : 3);
}
