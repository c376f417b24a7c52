#include "sass/form.h"

#include <math.h>

enum {
	AT_BASE,
	AT_AGAIN,
	AT_GUARDED,
	AT_WAITING,
	AT_FLIPS,
	AT_REUSE = AT_FLIPS + CONTROL_AT - OPERANDS_AT
};

void form_probe(word_t word, word_t probe[PROBE_SIZE])
{
	probe[AT_BASE] = probe[AT_AGAIN] = word;
	probe[AT_GUARDED] = word_set(word, GUARD_AT, 4, 0);
	probe[AT_WAITING] = word | WORD_MASK(WAIT_AT, BARRIER_COUNT);
	for (int bit = OPERANDS_AT; bit < CONTROL_AT; bit++)
		probe[AT_FLIPS + bit - OPERANDS_AT] = word ^ ONE_BIT(bit);
	/* Reuse flags are only legal on a short stall without a yield. */
	for (int i = 0; i < REUSE_BITS; i++)
		probe[AT_REUSE + i] =
			word_set(word, STALL_AT, 4, 2) | ONE_BIT(YIELD_AT) | ONE_BIT(REUSE_AT + i);
}

struct probe {
	struct form *form;
	const uint64_t *addresses;
	struct instruction seen[PROBE_SIZE];
	bool comparable[PROBE_SIZE]; /* legal, and with the base's operands */
};

static double real_of(const struct value *value)
{
	return value->notation == NOTATION_REAL ? value->real : (double)value->integer;
}

static bool same_real(double a, double b)
{
	return signbit(a) == signbit(b) && (a == b || (isnan(a) && isnan(b)));
}

static uint64_t register_ones(const struct form *form, char kind)
{
	return kind == VALUE_REGISTER	   ? 255
	       : kind == VALUE_UNIFORM	   ? form->uniform_zero
	       : kind == VALUE_CONVERGENCE ? 15
					   : 7;
}

/* A value as nvdisasm printed it, in a way that can be compared. */
static uint64_t seen_bits(const struct probe *probe, size_t at, size_t index)
{
	const struct value *value = &probe->seen[at].values[index];
	if (value->kind != VALUE_NUMBER)
		return (uint64_t)value->integer & register_ones(probe->form, value->kind);
	bool relative = probe->form->fields[index].format == FORMAT_RELATIVE;
	return (uint64_t)value->integer - (relative ? probe->addresses[at] + sizeof(word_t) : 0);
}

/* The index of the one value that differs from the base's; -1 for none, and -2 for several. */
static int changed_value(const struct probe *probe, size_t at)
{
	int changed = -1;
	for (size_t i = 0; i < probe->form->field_count; i++)
		if (!probe->form->fields[i].leader &&
		    seen_bits(probe, at, i) != seen_bits(probe, AT_BASE, i))
			changed = changed == -1 ? (int)i : -2;
	return changed;
}

static bool keeps_shape(const struct probe *probe, size_t at)
{
	return probe->comparable[at] && strcmp(probe->seen[at].shape, probe->form->shape) == 0;
}

/* Whether one field shows as both values: BAR.SYNC R2, R2, or tmem[UR4], idesc[UR5]. */
static bool move_together(const struct probe *probe, size_t one, size_t other)
{
	const struct field_map *fields = probe->form->fields;
	char kind = probe->seen[AT_BASE].values[one].kind;
	bool moved = false;
	if (kind == VALUE_NUMBER || kind != probe->seen[AT_BASE].values[other].kind)
		return false;
	for (size_t at = AT_FLIPS; at < AT_REUSE; at++) {
		if (!keeps_shape(probe, at))
			continue;
		uint64_t step = seen_bits(probe, at, one) - fields[one].base,
			 other_step = seen_bits(probe, at, other) - fields[other].base;
		/*
		 * Near URZ the two values may move by different steps, so only require that both
		 * move.
		 */
		if (!step != !other_step)
			return false;
		moved |= step && step == other_step;
	}
	return moved;
}

static void learn_leaders(const struct probe *probe)
{
	struct field_map *fields = probe->form->fields;
	for (size_t i = 0; i < probe->form->field_count; i++)
		for (size_t leader = 0; leader < i && !fields[i].leader; leader++)
			if (move_together(probe, leader, i))
				fields[i].leader = (uint8_t)(leader + 1);
}

static void learn_integer_bit(struct field_map *field, uint64_t change, int position, bool certain)
{
	int bit = __builtin_ctzll(change);
	uint64_t mask = UINT64_C(1) << bit;
	bool is_sign = change == -mask && bit < 63;
	if ((change != mask && !is_sign) || (field->certain & mask) ||
	    (!certain && (field->likely & mask)))
		return;
	field->position[bit] = (uint8_t)position;
	field->likely |= mask;
	field->certain |= certain ? mask : 0;
	if (is_sign)
		field->sign = (uint8_t)(bit + 1);
}

/* Whether every flip agrees with a float of this format at this position. */
static bool float_lies_at(const struct probe *probe, size_t index, enum number_format format,
			  int position)
{
	int width = float_width(format);
	uint64_t base = word_get(probe->form->word, position, width);
	if (!same_real(float_decode(format, base), real_of(&probe->seen[AT_BASE].values[index])))
		return false;
	for (int bit = 0; bit < width; bit++) {
		size_t at = (size_t)(AT_FLIPS + position + bit - OPERANDS_AT);
		if (!keeps_shape(probe, at) ||
		    !same_real(float_decode(format, base ^ UINT64_C(1) << bit),
			       real_of(&probe->seen[at].values[index])))
			return false;
	}
	return true;
}

static void learn_float(const struct probe *probe, size_t index)
{
	struct field_map *field = &probe->form->fields[index];
	int best = 0;
	for (enum number_format format = FORMAT_F32; format < FORMAT_COUNT; format++) {
		int width = float_width(format);
		for (int position = OPERANDS_AT; position + width <= CONTROL_AT; position += 8) {
			if (width <= best || !float_lies_at(probe, index, format, position))
				continue;
			best = width;
			*field = (struct field_map){ .base = word_get(probe->form->word, position,
								      width),
						     .format = format };
			field->certain = field->likely = (uint64_t)WORD_MASK(0, width);
			for (int bit = 0; bit < width; bit++)
				field->position[bit] = (uint8_t)(position + bit);
		}
	}
	/* The payload of a NaN shows in no text, but it is not hidden. */
	for (int bit = 0; bit < best; bit++)
		probe->form->hidden &= ~ONE_BIT(field->position[bit]);
}

/* A flip that makes a register RZ or PT can drop it from the text. Its field is contiguous. */
static void fill_register(struct field_map *field, uint64_t ones)
{
	if (!field->likely)
		return;
	int known = __builtin_ctzll(field->likely), start = field->position[known] - known;
	for (int bit = 0; ones >> bit & 1; bit++) {
		if (!(field->likely >> bit & 1) && start + bit >= OPERANDS_AT &&
		    start + bit < CONTROL_AT) {
			field->position[bit] = (uint8_t)(start + bit);
			field->likely |= UINT64_C(1) << bit;
		}
	}
}

/*
 * A flip that makes a number 0 can drop it from the text. That bit's position is taken to be next
 * to that of a known neighbouring bit.
 */
static void fill_number(const struct probe *probe, struct field_map *field)
{
	uint64_t bit = field->base;
	if (!bit || bit & (bit - 1) || field->likely & bit)
		return;
	int index = __builtin_ctzll(bit);
	int position = field->certain & bit << 1   ? field->position[index + 1] - 1
		       : field->certain & bit >> 1 ? field->position[index - 1] + 1
						   : 0;
	if (position >= OPERANDS_AT && position < CONTROL_AT &&
	    !probe->comparable[AT_FLIPS + position - OPERANDS_AT]) {
		field->position[index] = (uint8_t)position;
		field->likely |= bit;
	}
}

static bool is_float(const struct value *value)
{
	return value->kind == VALUE_NUMBER && value->notation != NOTATION_HEX;
}

static void learn_fields(struct probe *probe)
{
	struct form *form = probe->form;
	const struct instruction *base = &probe->seen[AT_BASE];
	uint64_t step = probe->addresses[AT_AGAIN] - probe->addresses[AT_BASE];
	for (size_t i = 0; i < form->field_count; i++) {
		if (base->values[i].kind == VALUE_NUMBER &&
		    (uint64_t)probe->seen[AT_AGAIN].values[i].integer ==
			    (uint64_t)base->values[i].integer + step)
			form->fields[i].format = FORMAT_RELATIVE;
		form->fields[i].base = seen_bits(probe, AT_BASE, i);
	}
	learn_leaders(probe);
	for (size_t at = AT_FLIPS; at < AT_REUSE; at++) {
		int position = (int)at - AT_FLIPS + OPERANDS_AT,
		    changed = probe->comparable[at] ? changed_value(probe, at) : -2;
		if (changed == -1 && keeps_shape(probe, at))
			form->hidden |= ONE_BIT(position);
		else if (changed >= 0 && !is_float(&base->values[changed]) &&
			 !is_float(&probe->seen[at].values[changed]))
			learn_integer_bit(&form->fields[changed],
					  seen_bits(probe, at, (size_t)changed) ^
						  form->fields[changed].base,
					  position, keeps_shape(probe, at));
	}
	for (size_t i = 0; i < form->field_count; i++) {
		if (is_float(&base->values[i]))
			learn_float(probe, i);
		else if (base->values[i].kind != VALUE_NUMBER)
			fill_register(&form->fields[i], register_ones(form, base->values[i].kind));
		else
			fill_number(probe, &form->fields[i]);
		for (size_t at = AT_REUSE; at < PROBE_SIZE; at++)
			if (probe->comparable[at] && probe->seen[at].values[i].reuse)
				form->fields[i].reuse = (uint8_t)(REUSE_AT + at - AT_REUSE);
	}
}

bool form_learn(word_t word, const char *const *texts, const uint64_t *addresses,
		uint8_t uniform_zero, struct form *ret)
{
	autofree struct probe *probe = xcalloc(1, sizeof *probe);
	for (size_t at = 0; at < PROBE_SIZE; at++) {
		probe->comparable[at] = instruction_read(texts[at], &probe->seen[at]) &&
					!strcmp(shape_operands(probe->seen[at].shape),
						shape_operands(probe->seen[AT_BASE].shape));
	}
	if (!probe->comparable[AT_BASE] || !probe->comparable[AT_AGAIN])
		return false;
	memset(ret, 0, sizeof *ret);
	ret->word = word;
	ret->uniform_zero = uniform_zero;
	ret->field_count = probe->seen[AT_BASE].value_count;
	memcpy(ret->shape, probe->seen[AT_BASE].shape, strlen(probe->seen[AT_BASE].shape));
	probe->form = ret;
	probe->addresses = addresses;
	if (keeps_shape(probe, AT_GUARDED))
		ret->guard_kind = probe->seen[AT_GUARDED].guard.kind;
	ret->may_wait = keeps_shape(probe, AT_WAITING);
	learn_fields(probe);
	return true;
}

static enum misfit float_bits(const struct field_map *field, const struct value *value,
			      uint64_t *ret)
{
	if (value->notation == NOTATION_HEX) {
		*ret = (uint64_t)value->integer;
		return 4 * value->hex_digits == float_width(field->format) ? FITS
									   : MISFIT_SHORT_HEX;
	}
	if (value->notation == NOTATION_LABEL)
		return MISFIT_RANGE;
	return isnan(real_of(value))				  ? MISFIT_NAN
	       : float_encode(field->format, real_of(value), ret) ? FITS
								  : MISFIT_RANGE;
}

/* In a 32-bit operation -1 and 0xffffffff are one value; in a wider one they are not. */
static bool wraps(const struct form *form, const struct field_map *field)
{
	return field->likely == UINT32_MAX && !strstr(form->shape, "64") &&
	       !strstr(form->shape, "WIDE") && !strchr(form->shape, '[');
}

static enum misfit value_bits(const struct form *form, size_t index, const struct value *value,
			      uint64_t address, uint64_t *ret)
{
	const struct field_map *field = &form->fields[index];
	if (value->kind != VALUE_NUMBER) {
		uint64_t ones = register_ones(form, value->kind);
		*ret = value->integer == ALL_ONES ? ones : (uint64_t)value->integer;
		return value->integer < (int64_t)ones + (value->kind == VALUE_CONVERGENCE)
			       ? FITS
			       : MISFIT_RANGE;
	}
	if (field->format >= FORMAT_F32)
		return float_bits(field, value, ret);
	if (value->notation == NOTATION_REAL)
		return MISFIT_NOT_INTEGER;
	*ret = (uint64_t)value->integer -
	       (field->format == FORMAT_RELATIVE ? address + sizeof(word_t) : 0);
	if (field->format == FORMAT_INTEGER && value->integer >= INT32_MIN &&
	    value->integer <= UINT32_MAX && wraps(form, field))
		*ret = field->sign ? (uint64_t)(int64_t)(int32_t)*ret : (uint32_t)*ret;
	return FITS;
}

static enum misfit put_bits(const struct field_map *field, uint64_t bits, word_t *word)
{
	uint64_t change = bits ^ field->base;
	if (field->sign) {
		int64_t top = (int64_t)bits >> (field->sign - 1);
		if (top != 0 && top != -1)
			return MISFIT_RANGE;
		change &= (uint64_t)WORD_MASK(0, field->sign);
	}
	if (change & ~field->likely)
		return MISFIT_RANGE;
	for (uint64_t left = change; left; left &= left - 1)
		*word ^= ONE_BIT(field->position[__builtin_ctzll(left)]);
	return change & ~field->certain ? MISFIT_UNCERTAIN : FITS;
}

static enum misfit follow_leader(const struct form *form, const struct instruction *instruction,
				 const struct field_map *field, uint64_t bits)
{
	size_t leader = field->leader - 1u;
	uint64_t leading = 0;
	value_bits(form, leader, &instruction->values[leader], 0, &leading);
	return bits - field->base == leading - form->fields[leader].base ? FITS : MISFIT_TIED;
}

enum misfit form_encode(const struct form *form, const struct instruction *instruction,
			uint64_t address, word_t *ret, const struct value **culprit)
{
	enum misfit worst = FITS;
	*ret = form->word;
	*culprit = NULL;
	for (size_t i = 0; i < form->field_count; i++) {
		uint64_t bits = 0;
		enum misfit misfit = value_bits(form, i, &instruction->values[i], address, &bits);
		if (!misfit && form->fields[i].leader)
			misfit = follow_leader(form, instruction, &form->fields[i], bits);
		else if (!misfit)
			misfit = put_bits(&form->fields[i], bits, ret);
		if (misfit > worst) {
			worst = misfit;
			*culprit = &instruction->values[i];
		}
	}
	const struct value *guard = &instruction->guard;
	if (!guard->kind || (guard->integer == ALL_ONES && !instruction->guard_negated))
		return worst;
	*ret = word_set(*ret, GUARD_AT, 4,
			((uint64_t)guard->integer & 7) | (uint64_t)instruction->guard_negated << 3);
	if (guard->kind == form->guard_kind)
		return worst;
	*culprit = guard;
	return MISFIT_GUARD;
}

word_t form_reuse_flags(const struct form *form, const struct instruction *instruction)
{
	word_t flags = 0;
	for (size_t i = 0; i < form->field_count; i++)
		if (instruction->values[i].reuse && form->fields[i].reuse)
			flags |= ONE_BIT(form->fields[i].reuse);
	return flags;
}

bool form_same_values(const struct form *form, const struct instruction *a, uint64_t a_address,
		      const struct instruction *b, uint64_t b_address)
{
	for (size_t i = 0; i < form->field_count; i++) {
		uint64_t one = 0, other = 0;
		if (value_bits(form, i, &a->values[i], a_address, &one))
			return false;
		enum misfit misfit = value_bits(form, i, &b->values[i], b_address, &other);
		if (misfit == MISFIT_NAN ? !isnan(float_decode(form->fields[i].format, one))
					 : misfit || one != other)
			return false;
	}
	return true;
}
