#include "cuda/shape.h"

static const char malformed[] = "the shape is malformed";
static const char overflows[] = "an expression overflows 64 bits";
static const char no_such_argument[] = "an expression names an argument that the kernel lacks";

static bool is_integer_size(uint32_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static bool has_argument(const struct launch_values *old, int64_t index)
{
	return index >= 0 && index < old->parameter_count && (old->pointers || old->buffer) &&
	       launch_argument(old, (size_t)index);
}

/* The value that the low `size` bytes have as a signed number. */
static int64_t extend_sign(uint64_t bits, uint32_t size)
{
	uint32_t spare = 64 - 8 * size;
	return (int64_t)(bits << spare) >> spare;
}

static const char *read_argument(const struct launch_values *old, struct shape_step step,
				 int64_t *ret)
{
	uint64_t bits = 0;
	if (!has_argument(old, step.value))
		return no_such_argument;
	uint32_t size = old->parameters[step.value].size;
	if (!is_integer_size(size))
		return "an expression uses an argument that is no integer";
	memcpy(&bits, launch_argument(old, (size_t)step.value), size);
	*ret = step.op == SHAPE_SIGNED ? extend_sign(bits, size) : (int64_t)bits;
	return step.op == SHAPE_UNSIGNED && *ret < 0 ? overflows : NULL;
}

static const char *read_operand(const struct launch_values *old, struct shape_step step,
				int64_t *ret)
{
	if (step.op == SHAPE_SIGNED || step.op == SHAPE_UNSIGNED)
		return read_argument(old, step, ret);
	if (step.op == SHAPE_DIMENSION && (step.value < 0 || step.value >= DIMENSION_COUNT))
		return malformed;
	*ret = step.op == SHAPE_NUMBER ? step.value : old->dimensions[step.value];
	return NULL;
}

static const char *divide(int64_t op, int64_t a, int64_t b, int64_t *ret)
{
	if (!b)
		return "an expression divides by zero";
	if (a == INT64_MIN && b == -1)
		return overflows;
	int64_t rest = a % b;
	*ret = op == SHAPE_REMAINDER ? rest
				     : a / b + (op == SHAPE_CDIV && rest && (rest < 0) == (b < 0));
	return NULL;
}

static const char *operate(int64_t op, int64_t a, int64_t b, int64_t *ret)
{
	switch (op) {
	case SHAPE_ADD:
		return __builtin_add_overflow(a, b, ret) ? overflows : NULL;
	case SHAPE_SUBTRACT:
		return __builtin_sub_overflow(a, b, ret) ? overflows : NULL;
	case SHAPE_MULTIPLY:
		return __builtin_mul_overflow(a, b, ret) ? overflows : NULL;
	case SHAPE_DIVIDE:
	case SHAPE_REMAINDER:
	case SHAPE_CDIV:
		return divide(op, a, b, ret);
	case SHAPE_MIN:
		*ret = MIN(a, b);
		return NULL;
	case SHAPE_MAX:
		*ret = MAX(a, b);
		return NULL;
	default:
		return malformed;
	}
}

static const char *evaluate(const struct shape *shape, struct shape_expression expression,
			    const struct launch_values *old, int64_t *ret)
{
	int64_t stack[SHAPE_DEPTH];
	size_t depth = 0;
	if (expression.first + expression.count > SHAPE_STEPS)
		return malformed;
	for (size_t i = 0; i < expression.count; i++) {
		struct shape_step step = shape->steps[expression.first + i];
		bool pushes = step.op >= SHAPE_NUMBER && step.op <= SHAPE_UNSIGNED;
		if (pushes ? depth == SHAPE_DEPTH : depth < 2)
			return malformed;
		depth = pushes ? depth + 1 : depth - 1;
		int64_t *top = &stack[depth - 1];
		const char *why =
			pushes ? read_operand(old, step, top) : operate(step.op, *top, top[1], top);
		if (why)
			return why;
	}
	if (depth != 1)
		return malformed;
	*ret = *stack;
	return NULL;
}

static const char *check_dimension(enum dimension dimension, int64_t value)
{
	if (dimension == SHARED_BYTES)
		return value < 0 || value > UINT32_MAX
			       ? "the shared memory is negative or too large"
			       : NULL;
	if (value > UINT32_MAX)
		return "a dimension does not fit 32 bits";
	if (value > 0)
		return NULL;
	return dimension <= GRID_Z    ? "the grid has a dimension below 1"
	       : dimension <= BLOCK_Z ? "the block has a dimension below 1"
				      : "the cluster has a dimension below 1";
}

static const char *point_to_old(const struct shape *shape, const struct shape_argument *argument,
				const struct launch_values *old, void **ret)
{
	if (argument->expression.count != 1 || argument->expression.first >= SHAPE_STEPS)
		return malformed;
	struct shape_step step = shape->steps[argument->expression.first];
	if (step.op != SHAPE_SIGNED && step.op != SHAPE_UNSIGNED)
		return malformed;
	if (!has_argument(old, step.value))
		return no_such_argument;
	if (old->parameters[step.value].size != argument->size)
		return "an argument has another size than its parameter";
	*ret = launch_argument(old, (size_t)step.value);
	return NULL;
}

static const char *convert_to_float(int64_t value, uint32_t size, uint64_t *ret)
{
	float narrow = (float)value;
	double wide = (double)value;
	if (size != sizeof narrow && size != sizeof wide)
		return malformed;
	*ret = 0;
	memcpy(ret, size == sizeof narrow ? (void *)&narrow : (void *)&wide, size);
	return NULL;
}

static const char *convert(const struct shape_argument *argument, int64_t value, uint64_t *ret)
{
	static const char too_wide[] = "a value does not fit its parameter";
	uint32_t size = argument->size;
	if (!is_integer_size(size))
		return malformed;
	*ret = (uint64_t)value & UINT64_MAX >> (64 - 8 * size);
	switch (argument->conversion) {
	case CONVERT_SIGNED:
		return extend_sign(*ret, size) == value ? NULL : too_wide;
	case CONVERT_UNSIGNED:
		return value >= 0 && *ret == (uint64_t)value ? NULL : too_wide;
	case CONVERT_FLOAT:
		return convert_to_float(value, size, ret);
	case CONVERT_BITS:
		return NULL;
	default:
		return malformed;
	}
}

static const char *make_argument(const struct shape *shape, size_t index,
				 const struct launch_values *old, struct reshaped *ret)
{
	const struct shape_argument *argument = &shape->arguments[index];
	int64_t value = 0;
	if (argument->conversion == CONVERT_COPY)
		return point_to_old(shape, argument, old, &ret->pointers[index]);
	const char *why = evaluate(shape, argument->expression, old, &value);
	ret->pointers[index] = &ret->values[index];
	return why ? why : convert(argument, value, &ret->values[index]);
}

const char *shape_evaluate(const struct shape *shape, const struct launch_values *old,
			   struct reshaped *ret)
{
	const char *why = NULL;
	for (enum dimension i = 0; !why && i < DIMENSION_COUNT; i++) {
		int64_t value = old->dimensions[i];
		if (shape->dimensions[i].count)
			why = evaluate(shape, shape->dimensions[i], old, &value);
		why = why ? why : check_dimension(i, value);
		ret->dimensions[i] = (uint32_t)value;
	}
	if (why || !shape->has_arguments)
		return why;
	if (shape->argument_count > SHAPE_ARGUMENTS)
		return malformed;
	for (size_t i = 0; !why && i < shape->argument_count; i++)
		why = make_argument(shape, i, old, ret);
	return why;
}
