#include "prober/expression.h"

#include <ctype.h>

#include "cubin/word.h"

enum { LAST_UNIFORM = 62 };

bool term_is_in(const struct term *term, enum space space)
{
	return term->kind == TERM_PLACE && term->space == space;
}

uint32_t term_words(const struct term *term)
{
	return term->type->size > sizeof(uint32_t) ? 2 : 1;
}

static struct error *check_term(const struct term *term)
{
	if (term->kind == TERM_OTHER)
		return error_new(ERR_INVALID_PARAMS,
				 "'%s' is nothing that a probe can read; give R4, UR4, P0, "
				 "shared[OFFSET], tid.x, "
				 "ctaid.x, laneid or smid, with an optional :TYPE",
				 term->name);
	TRY(term_check_type(term, term->type));
	if (term_is_in(term, SPACE_SHARED) &&
	    term->number % MIN(term->type->size, sizeof(uint32_t)))
		return error_new(
			ERR_INVALID_PARAMS,
			"%s is not aligned for %s; give its offset in bytes, not its index",
			term->name, term->type->name);
	if (term_is_in(term, SPACE_REGISTER) && STACK_POINTER - term->number < term_words(term))
		return error_new(
			ERR_INVALID_PARAMS,
			"R1 is the stack pointer, which the probe moves; give another register");
	if (term_is_in(term, SPACE_UNIFORM) && term->number + term_words(term) > LAST_UNIFORM + 1)
		return error_new(
			ERR_INVALID_PARAMS,
			"%s is the last of its kind, so it holds no %s; give a 32-bit type",
			term->name, term->type->name);
	return NULL;
}

struct error *terms_parse(const char *text, struct terms *ret)
{
	autofree char *copy = xstrdup(text);
	for (char *rest = copy, *item; (item = strsep(&rest, ",\r\n"));) {
		if (!*trim(item))
			continue;
		if (ret->count == MOST_TERMS)
			return error_new(ERR_LIMIT, "a probe takes %d values; give fewer",
					 MOST_TERMS);
		struct term *term = APPEND(ret->items, ret->count);
		TRY(term_parse(item, term));
		term->type = term->type ? term->type : datatype_of(KIND_UNSIGNED, sizeof(uint32_t));
		TRY(check_term(term));
	}
	return ret->count
		       ? NULL
		       : error_new(ERR_INVALID_PARAMS, "the list is empty; write it as in R4,R5");
}

void terms_free(struct terms *terms)
{
	for (size_t i = 0; i < terms->count; i++)
		term_free(&terms->items[i]);
	free(terms->items);
}

static bool is_constant_term(const struct term *term)
{
	const char *name = term->name;
	return term->kind == TERM_OTHER && *name &&
	       (isdigit((uint8_t)*name) || strchr("+-.", *name) || !strcasecmp(name, "inf"));
}

static struct error *settle_sides(struct relation *relation)
{
	struct term *sides = relation->sides;
	const struct datatype *type = sides[0].type ? sides[0].type : sides[1].type;
	type = relation->type = type ? type : datatype_of(KIND_UNSIGNED, sizeof(uint32_t));
	if (type->size != sizeof(uint32_t) || (sides[1].type && sides[1].type != type))
		return error_new(ERR_INVALID_PARAMS,
				 "%s and %s cannot be compared like that; give them one type of "
				 "u32, s32 or f32",
				 sides[0].name, sides[1].name);
	for (struct term *side = sides; side < sides + 2; side++) {
		uint64_t bits;
		side->type = type;
		if (!is_constant_term(side)) {
			TRY(check_term(side));
			continue;
		}
		TRY(datatype_parse(type, side->name, &bits));
		side->number = (uint32_t)bits;
	}
	return NULL;
}

static struct error *parse_relation(char *text, struct relation *ret)
{
	static const char *const tests[][2] = { { "==", "EQ" }, { "!=", "NE" }, { "<=", "LE" },
						{ ">=", "GE" }, { "<", "LT" },	{ ">", "GT" } };
	bool negated = *text == '!';
	char *sign = strpbrk(text + negated, "=!<>");
	const char *right = sign ? NULL : "0";
	ret->test = negated ? "EQ" : "NE";
	for (size_t i = 0; !right && !negated && i < ARRAY_SIZE(tests); i++) {
		if (starts_with(sign, tests[i][0])) {
			ret->test = tests[i][1];
			right = sign + strlen(tests[i][0]);
		}
	}
	if (!right || !text[negated] || sign == text || !*right || strpbrk(right, "=!<>") ||
	    strpbrk(text, "&|()"))
		return error_new(ERR_INVALID_PARAMS,
				 "'%s' is no comparison; write it as in tid.x==0 or R4:f32>1.5, "
				 "with == != < <= > >=, "
				 "and join several with && and ||",
				 text);
	if (sign)
		*sign = 0;
	TRY(term_parse(text + negated, &ret->sides[0]));
	TRY(term_parse(right, &ret->sides[1]));
	return settle_sides(ret);
}

static struct error *parse_condition(const char *text, struct recipe *recipe)
{
	autofree char *copy = xstrdup(text);
	bool after_or = true;
	for (char *rest = copy, *end; rest; rest = *end ? end + 2 : NULL) {
		for (end = rest; *end && !starts_with(end, "&&") && !starts_with(end, "||");)
			end++;
		autofree char *part = xstrndup(rest, (size_t)(end - rest));
		if (recipe->relation_count == MOST_TERMS)
			return error_new(ERR_LIMIT, "a probe takes %d comparisons; give fewer",
					 MOST_TERMS);
		struct relation *relation = APPEND(recipe->relations, recipe->relation_count);
		relation->after_or = after_or;
		TRY(parse_relation(trim(part), relation));
		after_or = *end == '|';
	}
	return NULL;
}

static struct error *parse_registers(const char *text, struct terms *ret)
{
	TRY(terms_parse(text, ret));
	for (const struct term *term = ret->items; term < ret->items + ret->count; term++) {
		if (!term_is_in(term, SPACE_REGISTER) || term->type->size != sizeof(uint32_t))
			return error_new(ERR_INVALID_PARAMS,
					 "'%s' is not one register; list them as in R4,R5",
					 term->name);
		for (const struct term *other = ret->items; other < term; other++)
			if (other->number == term->number)
				return error_new(ERR_INVALID_PARAMS,
						 "%s is listed twice; list it once", term->name);
	}
	return NULL;
}

struct error *recipe_parse(const char *print, const char *condition, const char *registers,
			   struct recipe *ret)
{
	*ret = (struct recipe){ 0 };
	if (print)
		TRY(error_prefix(terms_parse(print, &ret->values), "--print: "));
	if (registers)
		TRY(error_prefix(parse_registers(registers, &ret->registers), "--registers: "));
	return condition ? error_prefix(parse_condition(condition, ret), "--if: ") : NULL;
}

void recipe_free(struct recipe *recipe)
{
	terms_free(&recipe->values);
	terms_free(&recipe->registers);
	for (size_t i = 0; i < 2 * recipe->relation_count; i++)
		term_free(&recipe->relations[i / 2].sides[i % 2]);
	free(recipe->relations);
}

const struct term *recipe_term(const struct recipe *recipe, size_t index)
{
	if (index < recipe->values.count)
		return &recipe->values.items[index];
	index -= recipe->values.count;
	if (index < recipe->registers.count)
		return &recipe->registers.items[index];
	index -= recipe->registers.count;
	return index < 2 * recipe->relation_count ? &recipe->relations[index / 2].sides[index % 2]
						  : NULL;
}
