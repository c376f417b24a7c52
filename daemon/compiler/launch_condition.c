#include "compiler/launch_condition.h"

#include "compiler/shape_expression.h"

static struct error *read_operand(struct parser *parser)
{
	struct shape_argument *operand = &parser->shape->arguments[parser->shape->argument_count++];
	*operand = (struct shape_argument){ .conversion = CONVERT_BITS, sizeof(int64_t) };
	return parser_read(parser, &operand->expression);
}

static bool accept_text(struct parser *parser, const char *text)
{
	parser_peek(parser);
	bool found = starts_with(parser->at, text);
	parser->at += found ? strlen(text) : 0;
	return found;
}

static struct error *read_comparison(struct parser *parser, uint8_t *holds_when)
{
	static const struct {
		const char *text;
		uint8_t holds_when;
	} relations[] = {
		{ "<=", WHEN_LESS | WHEN_EQUAL },
		{ ">=", WHEN_GREATER | WHEN_EQUAL },
		{ "!=", WHEN_LESS | WHEN_GREATER },
		{ "==", WHEN_EQUAL },
		{ "<", WHEN_LESS },
		{ ">", WHEN_GREATER },
	};
	TRY(read_operand(parser));
	for (size_t i = 0; i < ARRAY_SIZE(relations); i++) {
		*holds_when = relations[i].holds_when;
		if (accept_text(parser, relations[i].text))
			return read_operand(parser);
	}
	return parser_error(parser, parser->at,
			    "one of < <= == != >= > is missing, as in 'grid.x>100'");
}

struct error *launch_condition_compile(const char *text, const struct signature *signature,
				       struct launch_condition *ret)
{
	struct parser parser = { &ret->operands, "if", text, text, signature };
	size_t count = 0;
	memset(ret, 0, sizeof *ret);
	if (!text)
		return NULL;
	ret->operands.has_arguments = true;
	do {
		if (count == MOST_COMPARISONS)
			return parser_error(&parser, parser.at,
					    "there are more than %d comparisons; give fewer",
					    MOST_COMPARISONS);
		TRY(read_comparison(&parser, &ret->holds_when[count++]));
	} while (accept_text(&parser, "&&"));
	return *parser.at ? parser_error(&parser, parser.at, "only && can join two comparisons")
			  : NULL;
}
