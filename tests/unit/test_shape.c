/* Shapes from text to steps and back, and the steps as the agent works them out. */
#include <inttypes.h>

#include "compiler/shape.h"
#include "cuda/shape.h"
#include "fuzz.h"

static struct formal formals[] = {
	{ "M", "rows", TYPE_SIGNED, 4 },     { "N", NULL, TYPE_UNSIGNED, 4 },
	{ "alpha", NULL, TYPE_FLOAT, 4 },    { "A", NULL, TYPE_POINTER, 8 },
	{ "pitch", NULL, TYPE_UNSIGNED, 8 }, { "tiny", NULL, TYPE_SIGNED, 1 },
	{ "view", NULL, TYPE_RECORD, 12 },   { "mode", NULL, TYPE_RECORD, 4 },
	{ "big", NULL, TYPE_SIGNED, 8 },
};
static const struct signature old = { formals, ARRAY_SIZE(formals), true };

struct buffer {
	int32_t M;
	uint32_t N;
	float alpha;
	uint64_t A, pitch;
	int8_t tiny;
	int32_t view[3], mode;
	int64_t big;
};

#define PARAMETER(name)                                                                            \
	{                                                                                          \
		offsetof(struct buffer, name), sizeof((struct buffer *)0)->name                    \
	}
static const struct parameter layout[] = {
	PARAMETER(M),	 PARAMETER(N),	  PARAMETER(alpha), PARAMETER(A),   PARAMETER(pitch),
	PARAMETER(tiny), PARAMETER(view), PARAMETER(mode),  PARAMETER(big),
};
static const struct buffer usual = { 1000, 4000000000,	0.5f, 0x7f0000001000, 1 << 20,
				     -3,   { 1, 2, 3 }, 2,    INT64_MIN };

static struct launch_values launch_of(const struct buffer *buffer)
{
	return (struct launch_values){ { 10, 20, 30, 32, 4, 2, 48, 2, 1, 1 },
				       layout,
				       ARRAY_SIZE(layout),
				       .buffer = (const uint8_t *)buffer };
}

static struct signature without_types(const struct signature *typed)
{
	struct signature sizes = { 0 };
	for (size_t i = 0; i < typed->count; i++)
		APPEND(sizes.items, sizes.count)->size = typed->items[i].size;
	return sizes;
}

/* The shape's own text must give it again, both with the types and with the sizes alone. */
static void check_text(const struct shape *shape, const struct signature *new)
{
	CLEANUP(shape_text_free) struct shape_text text = shape_format(shape);
	CLEANUP(signature_free) struct signature old_sizes = without_types(&old);
	CLEANUP(signature_free) struct signature new_sizes = without_types(new);
	for (int typed = 0; typed < 2; typed++) {
		struct shape again = { 0 };
		for (enum shape_part part = 0; part < SHAPE_PARTS; part++)
			if (text.parts[part])
				assert_ok(shape_compile(&again, part, text.parts[part],
							typed ? &old : &old_sizes,
							typed ? new : &new_sizes));
		assert_memory_equal(&again, shape, sizeof again);
	}
}

/* `target` is the new kernel's only parameter. */
static struct error *compile(enum shape_part part, const char *text, struct formal target,
			     struct shape *ret)
{
	const struct signature new = { &target, 1, true };
	*ret = (struct shape){ 0 };
	TRY(shape_compile(ret, part, text, &old, &new));
	check_text(ret, &new);
	return NULL;
}

static const char *run(enum shape_part part, const char *text, struct formal target,
		       struct reshaped *ret)
{
	struct shape shape;
	struct launch_values launch = launch_of(&usual);
	assert_ok(compile(part, text, target, &shape));
	return shape_evaluate(&shape, &launch, ret);
}

#define OF(type, bytes) ((struct formal){ .kind = TYPE_##type, .size = (bytes) })

TEST(a_part_sets_its_own_dimensions_and_leaves_the_others)
{
	static const struct {
		enum shape_part part;
		const char *text;
		uint32_t dimensions[DIMENSION_COUNT];
	} cases[] = {
		{ PART_GRID, "cdiv(M, 128), N/100000", { 8, 40000, 1, 32, 4, 2, 48, 2, 1, 1 } },
		{ PART_GRID, "grid.z,grid.y,grid.x", { 30, 20, 10, 32, 4, 2, 48, 2, 1, 1 } },
		{ PART_BLOCK, " 0x100 ", { 10, 20, 30, 256, 1, 1, 48, 2, 1, 1 } },
		{ PART_BLOCK, "block.x*block.y,-tiny", { 10, 20, 30, 128, 3, 1, 48, 2, 1, 1 } },
		{ PART_SHARED, "shared+rows*4", { 10, 20, 30, 32, 4, 2, 4048, 2, 1, 1 } },
		{ PART_SHARED, "0", { 10, 20, 30, 32, 4, 2, 0, 2, 1, 1 } },
		{ PART_CLUSTER, "cluster.x,unsigned(mode)", { 10, 20, 30, 32, 4, 2, 48, 2, 2, 1 } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct reshaped result;
		assert_null(run(cases[i].part, cases[i].text, OF(SIGNED, 4), &result));
		assert_memory_equal(result.dimensions, cases[i].dimensions,
				    sizeof result.dimensions);
	}
}

TEST(an_argument_is_copied_or_converted)
{
	const struct {
		const char *text;
		struct formal target;
		const void *bytes;
	} cases[] = {
		{ "view", OF(RECORD, 12), usual.view },
		{ "arg3", OF(POINTER, 8), &usual.A },
		{ "alpha", OF(UNKNOWN, 4), &usual.alpha },
		{ "N", OF(SIGNED, 4), &usual.N },
		{ "0", OF(POINTER, 8), &(uint64_t){ 0 } },
		{ "M/4", OF(UNSIGNED, 1), &(uint8_t){ 250 } },
		{ "tiny*2", OF(SIGNED, 2), &(int16_t){ -6 } },
		{ "int64(N)", OF(SIGNED, 8), &(int64_t){ 4000000000 } },
		{ "M+1", OF(FLOAT, 4), &(float){ 1001 } },
		{ "double(tiny)", OF(UNKNOWN, 8), &(double){ -3 } },
		{ "-0.1f", OF(FLOAT, 4), &(float){ -0.1f } },
		{ "1e-5", OF(FLOAT, 8), &(double){ 1e-5 } },
		{ "float( .5 )", OF(UNKNOWN, 4), &(float){ 0.5f } },
		{ "-0.0", OF(FLOAT, 8), &(double){ -0.0 } },
		{ "0x1e", OF(FLOAT, 4), &(float){ 30 } },
		{ "uint32(1)", OF(RECORD, 4), &(uint32_t){ 1 } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct reshaped result;
		assert_null(run(PART_ARGS, cases[i].text, cases[i].target, &result));
		assert_memory_equal(result.pointers[0], cases[i].bytes, cases[i].target.size);
	}
}

TEST(the_text_has_positions_signs_and_conversions)
{
	struct formal targets[] = { OF(POINTER, 8), OF(UNSIGNED, 2), OF(FLOAT, 4), OF(FLOAT, 8) };
	const struct signature new = { targets, ARRAY_SIZE(targets), true };
	struct shape shape = { 0 };
	assert_ok(shape_compile(&shape, PART_GRID, "cdiv(N, 2*64), ((M))-(M-1), 1", &old, &new));
	assert_ok(shape_compile(&shape, PART_ARGS, "A, M % 7, 0.1, tiny+1", &old, &new));
	CLEANUP(shape_text_free) struct shape_text text = shape_format(&shape);
	assert_string_equal(text.parts[PART_GRID], "cdiv(unsigned(arg1),128),arg0-(arg0-1)");
	assert_string_equal(text.parts[PART_ARGS], "arg3,uint16(arg0%7),float(0.1),double(arg5+1)");
	assert_null(text.parts[PART_BLOCK]);
	check_text(&shape, &new);
}

TEST(an_empty_list_of_arguments_is_not_the_old_one)
{
	struct shape shape = { 0 };
	assert_ok(shape_compile(&shape, PART_ARGS, " ", &old, &(struct signature){ 0 }));
	assert_true(shape.has_arguments);
	check_text(&shape, &(struct signature){ 0 });
}

TEST(mistakes_are_refused_with_their_place)
{
	const struct {
		enum shape_part part;
		const char *text, *message;
		struct formal target;
	} cases[] = {
		{ PART_GRID, "cdiv(K,8)", "--grid 'cdiv(K,8)', at character 6: K is not known" },
		{ PART_GRID, "m", "old launch: M or rows or arg0, N or arg1, alpha" },
		{ PART_GRID, "arg9", "arg9 is not known" },
		{ PART_GRID, "arg99999999999999999999", "is not known" },
		{ PART_GRID, "", "at the end: a number, a name or '(' is missing" },
		{ PART_GRID, "4,", "at the end" },
		{ PART_GRID, "(M", "')' is missing" },
		{ PART_GRID, "M)", "closes nothing" },
		{ PART_GRID, "min(M)", "',' is missing" },
		{ PART_GRID, "16 16", "character 4: a comma" },
		{ PART_GRID, "1,2,3,4", "a fourth expression" },
		{ PART_SHARED, "1,2", "a second expression" },
		{ PART_GRID, "M*1.5", "a float can only stand alone" },
		{ PART_GRID, "128u", "no suffix" },
		{ PART_GRID, "9223372036854775808", "no integer of 64 bits" },
		{ PART_GRID, "0x4000000000000000*2", "overflows" },
		{ PART_GRID, "alpha", "alpha is a float" },
		{ PART_GRID, "unsigned(A)", "A is a pointer" },
		{ PART_GRID, "view+1", "view is a struct," },
		{ PART_GRID, "mode", "unsigned(mode) reads" },
		{ PART_GRID, "M/(2-2)", "character 2: it divides by zero" },
		{ PART_GRID, "cdiv(M,0)", "divides by zero" },
		{ PART_GRID, "M,0", "no launch can have 0 as grid.y" },
		{ PART_GRID, "1,1,65536", "from 1 to 65535" },
		{ PART_GRID, "0x80000000", "from 1 to 2147483647" },
		{ PART_BLOCK, "1025", "from 1 to 1024" },
		{ PART_BLOCK, "1,1,65", "from 1 to 64" },
		{ PART_BLOCK, "64,M,32", "no block can have 2048 threads" },
		{ PART_SHARED, "-1", "from 0 to" },
		{ PART_CLUSTER, "0", "as cluster.x" },
		{ PART_ARGS, "M,N", "has 2 items, and the new kernel 1 parameter;", OF(SIGNED, 4) },
		{ PART_ARGS, "M", "an integer with 4 bytes", OF(SIGNED, 8) },
		{ PART_ARGS, "M", "is a float with 4", OF(FLOAT, 4) },
		{ PART_ARGS, "alpha", "this is a float", OF(WORD, 4) },
		{ PART_ARGS, "pitch", "is a pointer with 8", OF(POINTER, 8) },
		{ PART_ARGS, "A", "this is a pointer", OF(UNSIGNED, 8) },
		{ PART_ARGS, "pitch+8", "old launch's pointers, or 0", OF(POINTER, 8) },
		{ PART_ARGS, "alpha*2", "alpha is a float", OF(FLOAT, 4) },
		{ PART_ARGS, "1.5*M", "can only stand alone", OF(FLOAT, 4) },
		{ PART_ARGS, "1.5", "this is a float", OF(SIGNED, 4) },
		{ PART_ARGS, "1e39", "too large for a float", OF(FLOAT, 4) },
		{ PART_ARGS, "2", "name the type", OF(UNKNOWN, 4) },
		{ PART_ARGS, "int32(2)", "convert to that type", OF(FLOAT, 4) },
		{ PART_ARGS, "128", "128 does not fit int8", OF(SIGNED, 1) },
		{ PART_ARGS, "-1", "-1 does not fit uint64", OF(UNSIGNED, 8) },
	};
	struct shape shape;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_error(compile(cases[i].part, cases[i].text, cases[i].target, &shape),
			     ERR_INVALID_PARAMS, cases[i].message);
	assert_ok(compile(PART_GRID, "6", OF(SIGNED, 4), &shape));
	assert_error(shape_compile(&shape, PART_CLUSTER, "4", &old, NULL), ERR_INVALID_PARAMS,
		     "make it a multiple of cluster.x");
}

static struct error *compile_nested(const char *before, const char *after, int times)
{
	autofree char *text = xcalloc((size_t)times + 1, strlen(before) + strlen(after) + 1);
	struct shape shape;
	char *end = text;
	for (int i = 0; i < times; i++)
		end = stpcpy(end, before);
	end = stpcpy(end, "M");
	for (int i = 0; i < times; i++)
		end = stpcpy(end, after);
	return compile(PART_SHARED, text, OF(SIGNED, 4), &shape);
}

TEST(the_limits_are_exact)
{
	assert_ok(compile_nested("M+", "", SHAPE_STEPS / 2 - 1));
	assert_error(compile_nested("M+", "", SHAPE_STEPS / 2), ERR_INVALID_PARAMS,
		     "more than 256");
	assert_ok(compile_nested("M-(", ")", SHAPE_DEPTH - 1));
	assert_error(compile_nested("M-(", ")", SHAPE_DEPTH), ERR_INVALID_PARAMS, "too deeply");
	assert_error(compile_nested("(", ")", 5000), ERR_INVALID_PARAMS, "too deeply");
	assert_error(compile_nested("(", ")", 10000), ERR_LIMIT, "more than 16384 bytes");
}

TEST(a_launch_that_cannot_be_is_told_why)
{
	const struct {
		enum shape_part part;
		const char *text, *why;
		struct formal target;
	} cases[] = {
		{ PART_GRID, "M/(tiny+3)", "divides by zero" },
		{ PART_GRID, "big/-1", "overflows" },
		{ PART_GRID, "big%-1", "overflows" },
		{ PART_GRID, "-big", "overflows" },
		{ PART_GRID, "unsigned(big)", "overflows" },
		{ PART_GRID, "M/1001", "the grid has a dimension below 1" },
		{ PART_BLOCK, "1,tiny", "the block has a dimension below 1" },
		{ PART_CLUSTER, "1,1,tiny+3", "the cluster has a dimension below 1" },
		{ PART_GRID, "N*2", "does not fit 32 bits" },
		{ PART_SHARED, "tiny", "negative or too large" },
		{ PART_ARGS, "N+0", "does not fit its parameter", OF(SIGNED, 4) },
		{ PART_ARGS, "tiny+0", "does not fit its parameter", OF(UNSIGNED, 8) },
		{ PART_ARGS, "M+0", "does not fit its parameter", OF(UNSIGNED, 1) },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct reshaped result;
		const char *why = run(cases[i].part, cases[i].text, cases[i].target, &result);
		if (!why || !strstr(why, cases[i].why))
			fail_msg("%s gives '%s'", cases[i].text, why ? why : "a launch");
	}
}

TEST(arguments_may_come_as_pointers)
{
	int32_t rows = 77;
	struct launch_values launch = launch_of(NULL);
	struct shape shape;
	struct reshaped result;
	assert_ok(compile(PART_GRID, "M", OF(SIGNED, 4), &shape));
	assert_non_null(shape_evaluate(&shape, &launch, &result));
	launch.pointers = (void *[]){ &rows };
	assert_null(shape_evaluate(&shape, &launch, &result));
	assert_int_equal(result.dimensions[GRID_X], 77);
}

/* An expression, and its value by arithmetic that cannot overflow. */
struct sample {
	char *text;
	__int128 value;
	int precedence;
	bool fails;
};

static struct sample random_operand(uint64_t *seed, const struct buffer *buffer)
{
	const struct {
		const char *name;
		__int128 value;
	} names[] = { { "M", buffer->M },	{ "arg1", buffer->N },
		      { "tiny", buffer->tiny }, { "pitch", buffer->pitch },
		      { "big", buffer->big },	{ "block.y", 4 },
		      { "shared", 48 } };
	uint64_t pick = random_below(seed, 2 * ARRAY_SIZE(names));
	if (pick < ARRAY_SIZE(names))
		return (struct sample){ xstrdup(names[pick].name), names[pick].value, 2 };
	uint64_t number = random_below(seed, pick % 3 ? 9 : UINT64_C(1) << 40);
	return (struct sample){ xasprintf(pick % 2 ? "%" PRIu64 : "0x%" PRIx64, number), number,
				2 };
}

static __int128 reference(size_t op, __int128 a, __int128 b)
{
	if (op < 3)
		return op == 0 ? a + b : op == 1 ? a - b : a * b;
	if (op == 5 || op == 6)
		return (a < b) == (op == 5) ? a : b;
	if (!b || a / b > INT64_MAX)
		return (__int128)INT64_MAX + 1;
	if (op < 5)
		return op == 3 ? a / b : a % b;
	__int128 least = a / b - 1;
	while (b > 0 ? least * b < a : least * b > a)
		least++;
	return least;
}

static struct sample random_sample(uint64_t *seed, const struct buffer *buffer, int depth)
{
	static const char *const names[] = { "+", "-", "*", "/", "%", "min", "max", "cdiv" };
	if (!depth || !random_below(seed, 5))
		return random_operand(seed, buffer);
	size_t op = random_below(seed, ARRAY_SIZE(names));
	bool negates = op == 1 && random_below(seed, 2);
	struct sample a = negates ? (struct sample){ xstrdup(""), 0, 2 }
				  : random_sample(seed, buffer, depth - 1);
	struct sample b = random_sample(seed, buffer, depth - 1);
	struct sample result = { .precedence = op >= 5 || negates ? 2 : op >= 2 };
	bool left = a.precedence < result.precedence,
	     right = b.precedence <= result.precedence - negates || !random_below(seed, 8);
	result.text = op >= 5 ? xasprintf("%s(%s, %s)", names[op], a.text, b.text)
			      : xasprintf("%.*s%s%.*s%s %.*s%s%.*s", left, "(", a.text, left, ")",
					  names[op], right, "(", b.text, right, ")");
	result.value = a.fails || b.fails ? 0 : reference(op, a.value, b.value);
	result.fails = a.fails || b.fails || result.value < INT64_MIN || result.value > INT64_MAX;
	free(a.text);
	free(b.text);
	return result;
}

TEST(random_expressions_agree_with_a_reference)
{
	enum { ROUNDS = 5000 };
	uint64_t seed = 7;
	int failures = 0;
	for (int round = 0; round < ROUNDS; round++) {
		struct buffer buffer = usual;
		buffer.M = (int32_t)random_below(&seed, 2001) - 1000;
		buffer.N = (uint32_t)random_below(&seed, UINT64_C(1) << 32);
		buffer.tiny = (int8_t)(random_below(&seed, 7) - 3);
		buffer.big = round % 2 ? INT64_MIN : INT64_MAX - round % 3;
		struct sample sample = random_sample(&seed, &buffer, 4);
		autofree char *bare = sample.text;
		autofree char *text = xasprintf("int64(%s)", bare);
		struct launch_values launch = launch_of(&buffer);
		struct reshaped result = { 0 };
		struct shape shape;
		bool fails = !accepted(compile(PART_ARGS, text, OF(SIGNED, 8), &shape)) ||
			     shape_evaluate(&shape, &launch, &result);
		if (fails != sample.fails || (!fails && (int64_t)result.values[0] != sample.value))
			fail_msg("round %d: %s", round, text);
		failures += fails;
	}
	assert_in_range(failures, ROUNDS / 20, ROUNDS / 2);
}

static bool take_line(struct bytes *input)
{
	struct formal targets[] = { OF(POINTER, 8), OF(SIGNED, 4), OF(FLOAT, 4), OF(UNKNOWN, 2) };
	const struct signature new = { targets, ARRAY_SIZE(targets), true };
	CLEANUP(shape_text_free) struct shape_text text = { 0 };
	struct shape shape = { 0 };
	struct error *err = shape_flags_parse((char *)input->data, &text, NULL, NULL);
	for (enum shape_part part = 0; !err && part < SHAPE_PARTS; part++)
		if (text.parts[part])
			err = shape_compile(&shape, part, text.parts[part], &old, &new);
	if (!accepted(err))
		return false;
	struct launch_values launch = launch_of(&usual);
	struct reshaped result;
	const char *why = shape_evaluate(&shape, &launch, &result);
	assert_true(!why || !strstr(why, "malformed"));
	check_text(&shape, &new);
	return true;
}

TEST(any_text_is_compiled_or_refused)
{
	static const char line[] = "--grid 'cdiv(M,128),-tiny%5' --block=0x20, min(N, 8) "
				   "--args \"A, (M+1)*2, -1.5e3f, uint16(arg1/99999)\"";
	fuzz(take_line, line, strlen(line), 20000);
}

TEST(any_steps_are_worked_out_or_refused)
{
	enum { ROUNDS = 20000 };
	struct formal targets[] = { OF(RECORD, 12), OF(SIGNED, 4), OF(FLOAT, 4) };
	struct launch_values launch = launch_of(&usual);
	struct shape valid = { 0 };
	uint64_t seed = 3;
	int refused = 0;
	assert_ok(shape_compile(&valid, PART_GRID, "cdiv(M,grid.y)", &old, NULL));
	assert_ok(shape_compile(&valid, PART_ARGS, "view,M*tiny,M/2", &old,
				&(struct signature){ targets, ARRAY_SIZE(targets), true }));
	for (int round = 0; round < ROUNDS; round++) {
		autofree struct shape *shape = xmemdup(&valid, sizeof valid);
		autofree struct reshaped *result = xcalloc(1, sizeof *result);
		uint8_t *part = round % 2 ? (uint8_t *)shape : (uint8_t *)shape->steps;
		for (int i = 0; i < 2; i++)
			part[random_below(&seed, round % 2 ? 72 : 192)] =
				(uint8_t)random_below(&seed, round % 3 ? 13 : 256);
		const char *why = shape_evaluate(shape, &launch, result);
		refused += why != NULL;
		assert_true(why || result->dimensions[GRID_X]);
	}
	assert_in_range(refused, ROUNDS / 4, ROUNDS - 100);
}

TEST(a_line_of_flags_is_read_as_people_type_it)
{
	CLEANUP(shape_text_free) struct shape_text text = { 0 };
	CLEANUP(words_free) struct words settings = { 0 };
	bool same_launch = false;
	assert_ok(shape_flags_parse(shape_flags_in(" CudaLive : --grid cdiv(N, 128), M - -1\r"),
				    &text, &settings, &same_launch));
	assert_ok(shape_flags_parse("--block=\"16, 16\"\t--set a=1 --args '' --set=ab=x y "
				    "--same-launch",
				    &text, &settings, &same_launch));
	assert_true(shape_text_equal(
		&text,
		&(struct shape_text){ { "cdiv(N, 128), M - -1", "16, 16", [PART_ARGS] = "" } }));
	assert_true(same_launch && settings.count == 2);
	assert_string_equal(settings.items[1], "ab=x y");
	assert_null(shape_flags_in("cudalive::probe is used here"));
	assert_null(shape_flags_in("cudalive replaces this"));
	static const char *const mistakes[][2] = {
		{ "--grid 2", "--grid is given twice" },
		{ "--set a=2", "gives a twice" },
		{ "--set b", "NAME=VALUE" },
		{ "--shared", "has no value" },
		{ "--same-launch yes", "takes no value" },
		{ "block 2", "starts with 'block'" },
		{ "--threads 2", "has no flag --threads" },
		{ "--same-launch", "twice" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
		assert_error(shape_flags_parse(mistakes[i][0], &text, &settings, &same_launch),
			     ERR_INVALID_PARAMS, mistakes[i][1]);
	assert_error(shape_flags_parse("--set a=1", &text, NULL, NULL), ERR_INVALID_PARAMS,
		     "no flag --set");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_part_sets_its_own_dimensions_and_leaves_the_others),
		cmocka_unit_test(an_argument_is_copied_or_converted),
		cmocka_unit_test(the_text_has_positions_signs_and_conversions),
		cmocka_unit_test(an_empty_list_of_arguments_is_not_the_old_one),
		cmocka_unit_test(mistakes_are_refused_with_their_place),
		cmocka_unit_test(the_limits_are_exact),
		cmocka_unit_test(a_launch_that_cannot_be_is_told_why),
		cmocka_unit_test(arguments_may_come_as_pointers),
		cmocka_unit_test(random_expressions_agree_with_a_reference),
		cmocka_unit_test(any_text_is_compiled_or_refused),
		cmocka_unit_test(any_steps_are_worked_out_or_refused),
		cmocka_unit_test(a_line_of_flags_is_read_as_people_type_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
