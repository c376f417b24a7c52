#include "sass/syntax.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

struct parser {
	const char *start, *at;
	const struct labels *labels;
	struct instruction *out;
	size_t length; /* of the shape */
	int depth;
	bool overflowed;
};

size_t shape_operation(const char *shape)
{
	return strcspn(shape, ". ");
}

const char *shape_operands(const char *shape)
{
	return strchrnul(shape, ' ');
}

bool shape_is(const char *shape, const char *operation)
{
	return shape_operation(shape) == strlen(operation) && starts_with(shape, operation);
}

bool shape_is_one_of(const char *shape, const char *const *operations)
{
	while (*operations && !shape_is(shape, *operations))
		operations++;
	return *operations;
}

bool shape_same_operation(const char *one, const char *other)
{
	return shape_operation(one) == shape_operation(other) &&
	       !strncmp(one, other, shape_operation(one));
}

bool shape_has_modifier(const char *shape, const char *modifier)
{
	for (shape += shape_operation(shape); *shape == '.'; shape += shape_operation(shape))
		if (shape_is(++shape, modifier))
			return true;
	return false;
}

static bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '?';
}

static size_t word_length(const char *text)
{
	size_t length = 0;
	while (is_word_character(text[length]))
		length++;
	return length;
}

size_t label_length(const char *text)
{
	size_t length = 0;
	while (isalnum((unsigned char)text[length]) ||
	       (text[length] && strchr("_.$", text[length])))
		length++;
	return isdigit((unsigned char)*text) ? 0 : length;
}

static void emit(struct parser *parser, char c)
{
	if (parser->length + 1 < LONGEST_SHAPE)
		parser->out->shape[parser->length++] = c;
	else
		parser->overflowed = true;
}

static char last(const struct parser *parser)
{
	return parser->out->shape[parser->length - 1];
}

static void emit_text(struct parser *parser, size_t length)
{
	while (length--)
		emit(parser, (char)toupper((unsigned char)*parser->at++));
}

static void skip_space(struct parser *parser)
{
	while (isspace((unsigned char)*parser->at))
		parser->at++;
}

/* Takes `length` characters of the text as this value. */
static void emit_value(struct parser *parser, struct value value, size_t length)
{
	value.column = (uint16_t)(parser->at - parser->start);
	value.length = (uint16_t)length;
	parser->at += length;
	emit(parser, value.kind);
	if (parser->out->value_count < MOST_VALUES)
		parser->out->values[parser->out->value_count++] = value;
	else
		parser->overflowed = true;
}

static bool read_register(const char *text, size_t length, struct value *ret)
{
	static const struct {
		const char *prefix;
		char kind, ones;
	} files[] = {
		{ "R", VALUE_REGISTER, 'Z' },  { "UR", VALUE_UNIFORM, 'Z' },
		{ "P", VALUE_PREDICATE, 'T' }, { "UP", VALUE_UNIFORM_PREDICATE, 'T' },
		{ "B", VALUE_CONVERGENCE, 0 }, { "SB", VALUE_SCOREBOARD, 0 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		size_t prefix = strlen(files[i].prefix);
		if (length <= prefix || length > prefix + 4 ||
		    strncasecmp(text, files[i].prefix, prefix) != 0)
			continue;
		bool ones = length == prefix + 1 &&
			    toupper((unsigned char)text[prefix]) == files[i].ones;
		if (ones || strspn(text + prefix, "0123456789") == length - prefix) {
			*ret = (struct value){ .kind = files[i].kind,
					       .integer = ones ? ALL_ONES
							       : strtol(text + prefix, NULL, 10) };
			return true;
		}
	}
	return false;
}

static bool is_word(const char *text, const char *word)
{
	return word_length(text) == strlen(word) && strncasecmp(text, word, strlen(word)) == 0;
}

/* The number's length, or 0. Sets errno when it is too large. */
static size_t read_number(const char *text, struct value *ret)
{
	const char *digits = text + (*text == '-' || *text == '+');
	digits += strspn(digits, " \t");
	bool negative = *text == '-';
	char *end;
	*ret = (struct value){ .kind = VALUE_NUMBER, .notation = NOTATION_REAL };
	errno = 0;
	if (is_word(digits, "INF") || is_word(digits, "QNAN") || is_word(digits, "SNAN") ||
	    is_word(digits, "NAN")) {
		ret->real = copysign(is_word(digits, "INF") ? INFINITY : NAN, negative ? -1 : 1);
		return (size_t)(digits - text) + word_length(digits);
	}
	if (!isdigit((unsigned char)digits[*digits == '.']))
		return 0;
	bool hex = digits[0] == '0' && tolower((unsigned char)digits[1]) == 'x';
	uint64_t magnitude = strtoull(digits, &end, hex ? 16 : 10);
	bool minus_zero = negative && !magnitude;
	if (!hex &&
	    (errno || minus_zero || magnitude > INT64_MAX || (*end && strchr(".eEfF", *end)))) {
		ret->real = copysign(strtod(digits, &end), negative ? -1 : 1);
		errno = isinf(ret->real) ? ERANGE : 0;
		end += tolower((unsigned char)*end) == 'f';
	} else {
		if (negative && magnitude > (uint64_t)INT64_MAX + 1)
			errno = ERANGE;
		ret->notation = hex ? NOTATION_HEX : NOTATION_DECIMAL;
		ret->hex_digits = hex && !negative ? (uint8_t)MIN(end - digits - 2, 17) : 0;
		ret->integer = (int64_t)(negative ? -magnitude : magnitude);
	}
	return is_word_character(*end) ? 0 : (size_t)(end - text);
}

static void emit_number(struct parser *parser, struct value value, size_t length)
{
	struct instruction *out = parser->out;
	if (parser->depth && !strchr("[+", last(parser)))
		emit(parser, '+');
	else if (!parser->depth && !strchr(" ,-|~!", last(parser)))
		emit(parser, ',');
	/* nvdisasm leaves RZ out of an address that has anything else. */
	if (parser->length > 3 && !memcmp(out->shape + parser->length - 3, "[r+", 3) &&
	    out->values[out->value_count - 1].integer == ALL_ONES) {
		parser->length -= 2;
		out->value_count--;
	}
	emit_value(parser, value, length);
}

static struct error *parse_quoted_label(struct parser *parser)
{
	const char *name = parser->at + 2;
	size_t length = label_length(name);
	uint64_t address;
	if (!length || name[length] != ')')
		return error_new(ERR_BAD_FORMAT, "a label is written as `(name)");
	if (!parser->labels || !parser->labels->find(parser->labels, name, length, &address))
		return error_new(ERR_BAD_FORMAT, "there is no label %.*s; define it as in '%.*s:'",
				 (int)length, name, (int)length, name);
	emit_number(parser,
		    (struct value){ .integer = (int64_t)address,
				    .kind = VALUE_NUMBER,
				    .notation = NOTATION_LABEL },
		    length + 3);
	return NULL;
}

static struct error *parse_punctuation(struct parser *parser)
{
	char c = *parser->at;
	if (c == '@')
		return error_new(ERR_BAD_FORMAT,
				 "the loader fills in this relocation; write the number instead");
	if (!strchr(",[]+-|~!", c) || (c == ']' && !parser->depth))
		return error_new(ERR_BAD_FORMAT,
				 "this character does not belong in an instruction");
	/* An address always has an offset, which nvdisasm leaves out when it is 0. */
	if (c == ']' && last(parser) != VALUE_NUMBER)
		emit_number(parser,
			    (struct value){ .kind = VALUE_NUMBER, .notation = NOTATION_HEX }, 0);
	parser->depth += (c == '[') - (c == ']');
	emit_text(parser, 1);
	return NULL;
}

static struct error *parse_token(struct parser *parser)
{
	const char *at = parser->at;
	struct instruction *out = parser->out;
	struct value value;
	uint64_t address;
	size_t length = word_length(at);
	bool starts_operand = strchr(" ,", last(parser)) || isspace((unsigned char)at[-1]);
	if (read_register(at, length, &value)) {
		emit_value(parser, value, length);
	} else if (starts_with(at, "`(")) {
		return parse_quoted_label(parser);
	} else if (starts_operand && parser->labels && label_length(at) &&
		   parser->labels->find(parser->labels, at, label_length(at), &address)) {
		emit_number(parser,
			    (struct value){ .integer = (int64_t)address,
					    .kind = VALUE_NUMBER,
					    .notation = NOTATION_LABEL },
			    label_length(at));
	} else if (*at == '.' && is_word(at + 1, "reuse") && out->value_count) {
		out->values[out->value_count - 1].reuse = true;
		parser->at += strlen(".reuse");
	} else if (*at == '.' && !starts_operand && !strchr("-+", last(parser))) {
		emit_text(parser, 1 + word_length(at + 1));
	} else if ((length = read_number(at, &value))) {
		if (errno)
			return error_new(ERR_BAD_FORMAT, "this number is too large");
		emit_number(parser, value, length);
	} else if (*at == '.') {
		return error_new(ERR_BAD_FORMAT, "there is no label %.*s", (int)label_length(at),
				 at);
	} else if (word_length(at)) {
		emit_text(parser, word_length(at));
	} else if (*at == '{' && strchr(at, '}')) {
		for (; *parser->at != '}'; skip_space(parser))
			emit_text(parser, 1);
		emit_text(parser, 1);
	} else {
		return parse_punctuation(parser);
	}
	return NULL;
}

static struct error *parse_guard(struct parser *parser)
{
	struct instruction *out = parser->out;
	if (*parser->at != '@')
		return NULL;
	out->guard_negated = *++parser->at == '!';
	parser->at += out->guard_negated;
	size_t length = word_length(parser->at);
	if (!read_register(parser->at, length, &out->guard) || !strchr("pq", out->guard.kind) ||
	    out->guard.integer >= 7)
		return error_new(ERR_BAD_FORMAT,
				 "a guard is a predicate from P0 to P6 or PT, as in @!P0");
	out->guard.column = (uint16_t)(parser->at - parser->start);
	parser->at += length;
	skip_space(parser);
	return NULL;
}

struct error *error_after_semicolon(void)
{
	return error_new(ERR_BAD_FORMAT,
			 "text follows the semicolon; give each instruction its own "
			 "line, and start a remark with //");
}

static struct error *parse(struct parser *parser)
{
	skip_space(parser);
	TRY(parse_guard(parser));
	parser->out->column = (uint16_t)(parser->at - parser->start);
	if (!isalpha((unsigned char)*parser->at))
		return error_new(ERR_BAD_FORMAT,
				 "an instruction starts with its name, such as FMUL");
	while (is_word_character(*parser->at) || *parser->at == '.')
		emit_text(parser, 1);
	skip_space(parser);
	if (*parser->at && *parser->at != ';')
		emit(parser, ' ');
	for (; *parser->at && *parser->at != ';' && !parser->overflowed; skip_space(parser))
		TRY(parse_token(parser));
	if (parser->overflowed)
		return error_new(ERR_BAD_FORMAT, "no instruction is this long");
	if (parser->depth)
		return error_new(ERR_BAD_FORMAT, "a ] is missing");
	parser->at += *parser->at == ';';
	skip_space(parser);
	return *parser->at ? error_after_semicolon() : NULL;
}

struct error *instruction_parse(const char *text, const struct labels *labels,
				struct instruction *ret, size_t *column)
{
	struct parser parser = { .start = text, .at = text, .labels = labels, .out = ret };
	ret->guard = (struct value){ 0 };
	ret->guard_negated = false;
	ret->value_count = 0;
	struct error *err = strlen(text) > UINT16_MAX
				    ? error_new(ERR_BAD_FORMAT, "no instruction is this long")
				    : parse(&parser);
	ret->shape[parser.length] = 0;
	*column = (size_t)(parser.at - text);
	return err;
}

bool instruction_read(const char *text, struct instruction *ret)
{
	size_t column;
	autofree struct error *err = text ? instruction_parse(text, NULL, ret, &column) : NULL;
	if (!text || err)
		*ret = (struct instruction){ 0 };
	return text && !err;
}
