#include "sass/effect.h"

enum { STACK_TOP_AT = 0x28 }; /* in constant bank 0 */
enum { UNIFORM_COUNT = 63 };

uint64_t uniforms_from(int64_t first, int count)
{
	return first >= 0 && first < UNIFORM_COUNT ? ((UINT64_C(1) << count) - 1) << first : 0;
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* The offset in constant bank 0 that is the instruction's last operand, or -1. */
static int64_t constant_of(const struct instruction *instruction)
{
	const struct value *end = instruction->values + instruction->value_count;
	return ends_with(instruction->shape, ",C[#][#]") && !end[-2].integer ? end[-1].integer : -1;
}

static void read_transfer(const struct instruction *instruction, struct effect *effect)
{
	const char *shape = instruction->shape, *operands = shape_operands(shape);
	bool direct = ends_with(operands, "#");
	if (shape_is(shape, "BRA"))
		effect->transfer = direct ? BRANCHES : BRANCHES_ANYWHERE;
	else if (starts_with(shape, "BRX") || starts_with(shape, "JM"))
		effect->transfer = BRANCHES_ANYWHERE;
	else if (shape_is(shape, "CALL"))
		effect->transfer = CALLS;
	else if (shape_is(shape, "RET") || shape_is(shape, "EXIT"))
		effect->transfer = *shape == 'R' ? RETURNS : EXITS;
	effect->conditional |= strpbrk(operands, "pq") ||
			       (effect->transfer == BRANCHES && strcmp(shape, "BRA #") != 0);
	bool local_call = effect->transfer == CALLS && shape_has_modifier(shape, "REL");
	effect->computed =
		effect->transfer == BRANCHES_ANYWHERE || (local_call && strpbrk(operands, "ru"));
	if (direct && !effect->computed && (effect->transfer == BRANCHES || local_call)) {
		const struct value *target = &instruction->values[instruction->value_count - 1];
		effect->destination = (uint64_t)target->integer;
		effect->to_label = target->notation == NOTATION_LABEL;
	}
}

static void read_uniform_result(const struct instruction *instruction, const struct value *result,
				struct effect *effect)
{
	const char *shape = instruction->shape;
	bool wide = shape_has_modifier(shape, "64") || shape_has_modifier(shape, "WIDE");
	effect->written = uniforms_from(result->integer, 1 + wide);
	if (effect->conditional)
		return;
	if ((starts_with(shape, "ULDC u") || starts_with(shape, "ULDC.64 u")) &&
	    constant_of(instruction) == DESCRIPTOR_AT + 4 * (result->integer & 1))
		effect->loaded = effect->written;
	if (!strcmp(shape, "UMOV u,u") && uniforms_from(result[1].integer, 1) &&
	    !((result[0].integer ^ result[1].integer) & 1))
		effect->copied = (uint8_t)(1 + result[1].integer);
	if (!strcmp(shape, "R2UR u,r"))
		effect->carrier = (uint8_t)(1 + result[1].integer);
}

/* An upper bound on the number of registers in the result. A result is aligned to its width. */
static int general_width(const char *shape, int64_t first)
{
	autofree char *name = xstrndup(shape, (size_t)(shape_operands(shape) - shape));
	int aligned = first & 1 ? 1 : first & 2 ? 2 : 4;
	if (strstr(name, "128") || strstr(name, "MMA") || shape_is(name, "LDSM"))
		return aligned;
	bool pair = strstr(name, "64") || strstr(name, "WIDE") || *name == 'D' ||
		    shape_is(name, "CS2R") || shape_is(name, "LEPC");
	return MIN(aligned, 1 + pair);
}

/* Code that was compiled with -G keeps the descriptor in general registers. */
static void read_general_result(const struct instruction *instruction, const struct value *result,
				struct effect *effect)
{
	const char *shape = instruction->shape;
	int64_t half = constant_of(instruction) - DESCRIPTOR_AT;
	/* A texture or surface instruction can have two results. */
	if (*shape == 'T' || starts_with(shape, "SU")) {
		effect->count = UINT8_MAX;
	} else if (result->integer != ALL_ONES) {
		effect->first = (uint8_t)result->integer;
		effect->count = (uint8_t)general_width(shape, result->integer);
		if (!effect->conditional && (half == 0 || half == 4) &&
		    (!strcmp(shape, "MOV r,C[#][#]") || starts_with(shape, "IMAD.MOV.U32 r,r,r,C")))
			effect->carried = (uint8_t)(1 + half / 4);
	}
}

/* The first operand that is no predicate is the result, except in a comparison. */
static void read_result(const struct instruction *instruction, struct effect *effect)
{
	const char *at = shape_operands(instruction->shape);
	const struct value *result = instruction->values;
	for (at += *at != 0; starts_with(at, "p,") || starts_with(at, "q,"); at += 2)
		result++;
	if (strstr(instruction->shape, "SETP") ||
	    result >= instruction->values + instruction->value_count)
		return;
	if (*at == VALUE_UNIFORM)
		read_uniform_result(instruction, result, effect);
	else if (*at == VALUE_REGISTER)
		read_general_result(instruction, result, effect);
}

static void read_access(const struct instruction *instruction, struct effect *effect)
{
	const char *shape = instruction->shape;
	if (ends_with(shape, ",DESC[u+#]") && strstr(shape, "[r.64")) {
		int64_t pair = instruction->values[instruction->value_count - 2].integer;
		effect->shown = uniforms_from(pair, 2) && !(pair & 1) ? (uint8_t)(1 + pair) : 0;
	}
	effect->lacks_pair = strstr(shape, "[r.64+#]") && !strstr(shape, "DESC[");
	/* Only this operation has a form without a descriptor that nvdisasm prints the same. */
	effect->can_do_without = shape_is(shape, "LDGSTS");
	effect->starts_kernel = constant_of(instruction) == STACK_TOP_AT;
	effect->reads_descriptor = effect->shown || constant_of(instruction) == DESCRIPTOR_AT;
}

/* An instruction that was not understood may write any register. */
struct effect effect_of(const struct instruction *instruction)
{
	struct effect effect = { .destination = UINT64_MAX };
	effect.conditional = instruction->guard.kind &&
			     (instruction->guard_negated || instruction->guard.integer != ALL_ONES);
	read_transfer(instruction, &effect);
	if (!*instruction->shape) {
		effect.written = UINT64_MAX;
		effect.count = UINT8_MAX;
	} else if (effect.transfer == CALLS) {
		effect.count = shape_has_modifier(instruction->shape, "ABS") ? FIRST_SAVED_GENERAL
									     : UINT8_MAX;
	} else if (effect.transfer == GOES_ON) {
		read_result(instruction, &effect);
	}
	read_access(instruction, &effect);
	return effect;
}
