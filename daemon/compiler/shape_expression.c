#include "compiler/shape_expression.h"

#include <ctype.h>

#include "base/text.h"
#include "cuda/shape.h"

const char *const dimension_names[DIMENSION_COUNT] = {
	"grid.x",  "grid.y", "grid.z",	  "block.x",   "block.y",
	"block.z", "shared", "cluster.x", "cluster.y", "cluster.z",
};

const char *const operator_names[SHAPE_CDIV + 1] = {
	[SHAPE_ADD] = "+",    [SHAPE_SUBTRACT] = "-",  [SHAPE_MULTIPLY] = "*",
	[SHAPE_DIVIDE] = "/", [SHAPE_REMAINDER] = "%", [SHAPE_MIN] = "min",
	[SHAPE_MAX] = "max",  [SHAPE_CDIV] = "cdiv",
};

const struct cast casts[CAST_COUNT] = {
	{ "int8", CONVERT_SIGNED, 1 },	   { "int16", CONVERT_SIGNED, 2 },
	{ "int32", CONVERT_SIGNED, 4 },	   { "int64", CONVERT_SIGNED, 8 },
	{ "uint8", CONVERT_UNSIGNED, 1 },  { "uint16", CONVERT_UNSIGNED, 2 },
	{ "uint32", CONVERT_UNSIGNED, 4 }, { "uint64", CONVERT_UNSIGNED, 8 },
	{ "float", CONVERT_FLOAT, 4 },	   { "double", CONVERT_FLOAT, 8 },
};

/* The nesting limit. Any shape that fits in SHAPE_STEPS steps can be written with less nesting. */
enum { DEEPEST = 2 * SHAPE_STEPS };
enum { LONGEST_SHOWN = 200 };

struct error *parser_error(const struct parser *parser, const char *place, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	autofree char *cause = xvasprintf(format, args);
	va_end(args);
	autofree char *where =
		*place ? xasprintf("character %td", place - parser->text + 1) : xstrdup("the end");
	return error_new(ERR_INVALID_PARAMS, "--%s '%.*s%s', at %s: %s", parser->flag,
			 LONGEST_SHOWN, parser->text,
			 strlen(parser->text) > LONGEST_SHOWN ? "..." : "", where, cause);
}

size_t parser_peek(struct parser *parser)
{
	const char *end = parser->at += strspn(parser->at, " \t\r\n");
	while (isalnum((uint8_t)*end) || (*end && strchr("_$.", *end)) ||
	       (uint8_t)*end > LAST_CHARACTER)
		end++;
	return (size_t)(end - parser->at);
}

static bool word_is(const char *word, size_t length, const char *name)
{
	return name && !strncmp(word, name, length) && !name[length];
}

bool parser_accept(struct parser *parser, char character)
{
	parser_peek(parser);
	bool found = *parser->at == character;
	parser->at += found;
	return found;
}

bool parser_accept_call(struct parser *parser, const char *name)
{
	size_t length = parser_peek(parser);
	const char *start = parser->at;
	parser->at += length;
	if (word_is(start, length, name) && parser_accept(parser, '('))
		return true;
	parser->at = start;
	return false;
}

struct error *parser_expect(struct parser *parser, char character)
{
	return parser_accept(parser, character)
		       ? NULL
		       : parser_error(parser, parser->at, "'%c' is missing", character);
}

static int find_dimension(const char *word, size_t length)
{
	int index = DIMENSION_COUNT;
	while (index-- && !word_is(word, length, dimension_names[index]))
		;
	return index;
}

/* The 2 of arg2, or -1 for another word. */
static int64_t position_in(const char *word, size_t length)
{
	const size_t prefix = strlen("arg");
	return length > prefix && starts_with(word, "arg") &&
			       strspn(word + prefix, "0123456789") == length - prefix
		       ? strtoll(word + prefix, NULL, 10)
		       : -1;
}

struct error *parser_find_argument(struct parser *parser, int64_t *ret)
{
	size_t length = parser_peek(parser);
	const char *word = parser->at;
	const struct signature *old = parser->old;
	int64_t position = position_in(word, length);
	*ret = position < (int64_t)old->count ? position : -1;
	if (!length || position >= 0 || find_dimension(word, length) >= 0)
		return NULL;
	for (size_t i = 0; i < old->count; i++) {
		if (!word_is(word, length, old->items[i].name) &&
		    !word_is(word, length, old->items[i].alias))
			continue;
		if (*ret >= 0)
			return parser_error(parser, word,
					    "%.*s is arg%d in one definition of the kernel and "
					    "arg%zu in another; write one of those",
					    (int)length, word, (int)*ret, i);
		*ret = (int64_t)i;
	}
	return NULL;
}

static char *list_arguments(const struct signature *old)
{
	char *list = NULL;
	bool has_names = false;
	for (size_t i = 0; i < MIN(old->count, SHAPE_ARGUMENTS); i++) {
		const struct formal *item = &old->items[i];
		append_text(&list, "%s", i ? ", " : "");
		if (item->name)
			append_text(&list, "%.80s or ", item->name);
		if (item->alias)
			append_text(&list, "%.80s or ", item->alias);
		append_text(&list, "arg%zu", i);
		has_names |= item->name != NULL;
	}
	if (!has_names)
		append_text(&list, "%s", list ? " (no source is certain of their names)" : "none");
	return list;
}

static struct error *unknown_name(const struct parser *parser, size_t length)
{
	autofree char *list = list_arguments(parser->old);
	return parser_error(parser, parser->at,
			    "%.*s is not known; use a number, grid.x, block.x, cluster.x (or .y "
			    "and .z), shared, min(a,b), max(a,b), cdiv(a,b), or an argument of the "
			    "old launch: %s",
			    (int)MIN(length, LONGEST_SHOWN), parser->at, list);
}

static struct error *add_step(struct parser *parser, enum shape_op op, int64_t value)
{
	if (parser->step_count == SHAPE_STEPS)
		return parser_error(
			parser, parser->at,
			"the shape has more than %d operands and operators; simplify it",
			SHAPE_STEPS);
	parser->shape->steps[parser->step_count++] = (struct shape_step){ op, value };
	return NULL;
}

static struct error *too_deep(const struct parser *parser)
{
	return parser_error(parser, parser->at, "the expression nests too deeply; simplify it");
}

struct error *parser_push(struct parser *parser, enum shape_op op, int64_t value)
{
	return ++parser->depth > SHAPE_DEPTH ? too_deep(parser) : add_step(parser, op, value);
}

/*
 * Folds constants with the agent's own evaluator, so that the daemon and the agent cannot differ.
 */
static const char *fold(enum shape_op op, int64_t a, int64_t b, int64_t *ret)
{
	const struct shape shape = {
		.has_arguments = true,
		.argument_count = 1,
		.arguments = { { { 0, 3 }, CONVERT_BITS, sizeof *ret } },
		.steps = { { SHAPE_NUMBER, a }, { SHAPE_NUMBER, b }, { op } },
	};
	const struct launch_values launch = { { 1, 1, 1, 1, 1, 1, 0, 1, 1, 1 } };
	struct reshaped result;
	const char *why = shape_evaluate(&shape, &launch, &result);
	*ret = why ? 0 : (int64_t)result.values[0];
	return why;
}

static struct error *add_operator(struct parser *parser, enum shape_op op, const char *place)
{
	struct shape_step *right = &parser->shape->steps[parser->step_count - 1], *left = right - 1;
	bool divides = op == SHAPE_DIVIDE || op == SHAPE_REMAINDER || op == SHAPE_CDIV;
	parser->depth--;
	if (divides && right->op == SHAPE_NUMBER && !right->value)
		return parser_error(parser, place, "it divides by zero; correct the divisor");
	if (right->op != SHAPE_NUMBER || left->op != SHAPE_NUMBER)
		return add_step(parser, op, 0);
	const char *why = fold(op, left->value, right->value, &left->value);
	*right = (struct shape_step){ 0 };
	parser->step_count--;
	return why ? parser_error(parser, place, "%s; use smaller numbers", why) : NULL;
}

static struct error *read_number(struct parser *parser, size_t length)
{
	const char *start = parser->at;
	autofree char *word = xstrndup(start, length);
	uint64_t value;
	parser->at += length;
	if (number_parse(word, &value) && value <= INT64_MAX)
		return parser_push(parser, SHAPE_NUMBER, (int64_t)value);
	return parser_error(parser, start, "%.80s is no integer of 64 bits; %s", word,
			    strchr(word, '.')
				    ? "a float can only stand alone, as an item of --args"
				    : "give one in decimal, or in hex after 0x, with no suffix");
}

static struct error *read_argument(struct parser *parser, bool as_unsigned)
{
	int64_t index;
	TRY(parser_find_argument(parser, &index));
	int length = (int)parser_peek(parser);
	if (!length)
		return parser_error(parser, parser->at, "a number, a name or '(' is missing");
	if (index < 0)
		return unknown_name(parser, (size_t)length);
	const struct formal *formal = &parser->old->items[index];
	bool fits = formal->size && formal->size <= 8 && !(formal->size & (formal->size - 1));
	if (formal->kind == TYPE_RECORD && fits && !as_unsigned)
		return parser_error(parser, parser->at,
				    "%.*s is a struct or an enum, and arithmetic takes only "
				    "integers; unsigned(%.*s) reads its bytes as one",
				    length, parser->at, length, parser->at);
	if (!fits || formal->kind == TYPE_FLOAT || formal->kind == TYPE_POINTER)
		return parser_error(parser, parser->at,
				    "%.*s is %s, and arithmetic takes only integers; it can only "
				    "stand alone, as an item of --args",
				    length, parser->at,
				    fits ? type_kind_name(formal->kind) : "a struct");
	parser->at += length;
	as_unsigned |= formal->kind == TYPE_UNSIGNED;
	return parser_push(parser, as_unsigned ? SHAPE_UNSIGNED : SHAPE_SIGNED, index);
}

static struct error *read_sum(struct parser *parser);
static struct error *read_factor(struct parser *parser);

static struct error *read_call(struct parser *parser, enum shape_op op, const char *place)
{
	TRY(read_sum(parser));
	TRY(parser_expect(parser, ','));
	TRY(read_sum(parser));
	TRY(parser_expect(parser, ')'));
	return add_operator(parser, op, place);
}

static struct error *read_word(struct parser *parser)
{
	size_t length = parser_peek(parser);
	const char *start = parser->at;
	if (isdigit((uint8_t)*start) || *start == '.')
		return read_number(parser, length);
	for (enum shape_op op = SHAPE_MIN; op <= SHAPE_CDIV; op++)
		if (parser_accept_call(parser, operator_names[op]))
			return read_call(parser, op, start);
	if (parser_accept_call(parser, "unsigned")) {
		TRY(read_argument(parser, true));
		return parser_expect(parser, ')');
	}
	int dimension = find_dimension(start, length);
	if (dimension < 0)
		return read_argument(parser, false);
	parser->at += length;
	return parser_push(parser, SHAPE_DIMENSION, dimension);
}

static struct error *read_nested(struct parser *parser)
{
	if (parser_accept(parser, '-')) {
		const char *place = parser->at - 1;
		TRY(parser_push(parser, SHAPE_NUMBER, 0));
		TRY(read_factor(parser));
		return add_operator(parser, SHAPE_SUBTRACT, place);
	}
	if (!parser_accept(parser, '('))
		return read_word(parser);
	TRY(read_sum(parser));
	return parser_expect(parser, ')');
}

static struct error *read_factor(struct parser *parser)
{
	struct error *err = ++parser->nesting > DEEPEST ? too_deep(parser) : read_nested(parser);
	parser->nesting--;
	return err;
}

/* Operands with operators from `first` to `last` between them. */
static struct error *read_chain(struct parser *parser, enum shape_op first, enum shape_op last,
				struct error *read_operand(struct parser *))
{
	TRY(read_operand(parser));
	for (;;) {
		enum shape_op op = first;
		while (op <= last && !parser_accept(parser, *operator_names[op]))
			op++;
		if (op > last)
			return NULL;
		const char *place = parser->at - 1;
		TRY(read_operand(parser));
		TRY(add_operator(parser, op, place));
	}
}

static struct error *read_product(struct parser *parser)
{
	return read_chain(parser, SHAPE_MULTIPLY, SHAPE_REMAINDER, read_factor);
}

static struct error *read_sum(struct parser *parser)
{
	return read_chain(parser, SHAPE_ADD, SHAPE_SUBTRACT, read_product);
}

struct error *parser_read(struct parser *parser, struct shape_expression *ret)
{
	size_t first = parser->step_count;
	parser->depth = 0;
	TRY(read_sum(parser));
	*ret = (struct shape_expression){ (uint16_t)first, (uint16_t)(parser->step_count - first) };
	return NULL;
}
