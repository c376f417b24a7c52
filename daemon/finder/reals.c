#include "finder/reals.h"

#define ONE_OF(shape, ...) shape_is_one_of(shape, (const char *const[]){ __VA_ARGS__, NULL })

enum { BOTH_HALVES = LOW_HALF | HIGH_HALF, FRAGMENT = 4 };

const char *real_name(enum real type)
{
	return (const char *const[]){ "", "f32", "f64", "f16", "bf16" }[type];
}

struct real_test real_test_for(const struct real_operand *operand, bool with_inf)
{
	static const uint32_t infinities[] = { [REAL_F32] = 0x7f800000,
					       [REAL_F64] = 0x7ff00000,
					       [REAL_F16] = 0x7c007c00,
					       [REAL_BF16] = 0x7f807f80 };
	bool is_half = real_is_half(operand->type);
	uint32_t ones = is_half ? 0x10001 : 1, magnitudes = is_half ? 0x7fff7fff : 0x7fffffff;
	uint32_t signs = is_half ? (operand->halves & LOW_HALF ? 0x8000 : 0) |
					   (operand->halves & HIGH_HALF ? 0x80000000 : 0)
				 : 0x80000000;
	return (struct real_test){ magnitudes,
				   magnitudes - infinities[operand->type] + (with_inf ? ones : 0),
				   signs };
}

/* Returns the type that the shape's nth type modifier names, or -1 if there are fewer. */
static int nth_type(const char *shape, int n)
{
	static const struct {
		const char *start;
		enum real type;
	} names[] = { { "F32", REAL_F32 },   { "TF32", REAL_F32 },  { "F64", REAL_F64 },
		      { "F16", REAL_F16 },   { "BF16", REAL_BF16 }, { "E4M3", REAL_NONE },
		      { "E5M2", REAL_NONE }, { "E2M", REAL_NONE },  { "E3M", REAL_NONE },
		      { "E8", REAL_NONE } };
	for (const char *at = shape; at < shape_operands(shape); at++)
		for (size_t i = 0; *at == '.' && i < ARRAY_SIZE(names); i++)
			if (starts_with(at + 1, names[i].start) && !n--)
				return (int)names[i].type;
	return -1;
}

static enum real type_or(const char *shape, int n, enum real fallback)
{
	return nth_type(shape, n) < 0 ? fallback : (enum real)nth_type(shape, n);
}

/*
 * Finds the types of the result and of the operands. Returns false if the shape is not arithmetic.
 */
static bool find_types(const char *shape, enum real types[2])
{
	if (ONE_OF(shape, "FADD", "FMUL", "FFMA", "FMNMX", "FMNMX3", "FSWZADD")) {
		types[0] = types[1] = REAL_F32;
	} else if (ONE_OF(shape, "DADD", "DMUL", "DFMA")) {
		types[0] = types[1] = REAL_F64;
	} else if (ONE_OF(shape, "HADD2", "HMUL2", "HFMA2", "HMNMX2")) {
		types[1] = strstr(shape, ".BF16") ? REAL_BF16 : REAL_F16;
		types[0] = shape_has_modifier(shape, "F32") ? REAL_F32 : types[1];
	} else if (ONE_OF(shape, "MUFU", "FRND") && !strstr(shape, "64H")) {
		types[0] = types[1] = type_or(shape, 0, REAL_F32);
	} else if (ONE_OF(shape, "F2F", "F2FP")) {
		types[0] = type_or(shape, 0, REAL_F16);
		types[1] = type_or(shape, 1, REAL_F32);
	} else if (ONE_OF(shape, "I2F", "I2FP")) {
		types[0] = type_or(shape, 0, REAL_F32);
	}
	return types[0];
}

static int tensor_width(const char *shape, enum real type)
{
	const char *size = strstr(shape, ".64X");
	if (size)
		return (int)strtol(size + strlen(".64X"), NULL, 10) / (type == REAL_F16 ? 4 : 2);
	return type == REAL_F16		       ? FRAGMENT / 2
	       : starts_with(shape, "DMMA.16") ? 2 * FRAGMENT
					       : FRAGMENT;
}

static int matrix_count(const char *shape)
{
	return shape_has_modifier(shape, "4") ? 4 : shape_has_modifier(shape, "2") ? 2 : 1;
}

static bool has_number(const struct instruction *instruction, uint32_t number)
{
	for (size_t i = 0; i < instruction->value_count; i++)
		if (instruction->values[i].kind == VALUE_NUMBER &&
		    instruction->values[i].notation != NOTATION_REAL &&
		    (uint32_t)instruction->values[i].integer == number)
			return true;
	return false;
}

static enum role role_of(const struct instruction *instruction)
{
	const char *shape = instruction->shape;
	const char *tensor = strstr(shape, "MMA");
	if (tensor && tensor < shape + shape_operation(shape))
		return ROLE_TENSOR;
	if (ONE_OF(shape, "MOV", "SEL", "FSEL", "SHFL", "CS2R") || starts_with(shape, "IMAD.MOV") ||
	    (shape_is(shape, "LOP3") &&
	     (has_number(instruction, INT32_MAX) || has_number(instruction, 1U << 31))))
		return ROLE_COPY;
	if (ONE_OF(shape, "PRMT", "MOVM") ||
	    (starts_with(shape, "SHF.R") && has_number(instruction, 16)))
		return ROLE_HALF_COPY;
	if (ONE_OF(shape, "STG", "ST", "RED", "REDG") ||
	    (ONE_OF(shape, "ATOM", "ATOMG") && nth_type(shape, 0) > 0))
		return ROLE_STORE;
	return ONE_OF(shape, "LDG", "LD", "LDTM", "TEX", "TLD", "SULD") ? ROLE_LOAD
	       : ONE_OF(shape, "LDS", "LDSM")				? ROLE_SHARED_LOAD
	       : ONE_OF(shape, "STS", "STSM")				? ROLE_SHARED_STORE
	       : ONE_OF(shape, "UTMASTG", "UTMAREDG", "UBLKRED") || starts_with(shape, "UBLKCP.G")
		       ? ROLE_BULK_STORE
	       : shape_is(shape, "LDL") ? ROLE_LOCAL_LOAD
	       : shape_is(shape, "STL") ? ROLE_LOCAL_STORE
	       : shape_is(shape, "LDC") ? ROLE_ARGUMENT
					: ROLE_INTEGER;
}

static uint32_t halves_of(const char *operand, size_t length, uint32_t fallback)
{
	return memmem(operand, length, "H0_H0", 5)   ? LOW_HALF
	       : memmem(operand, length, "H1_H1", 5) ? HIGH_HALF
						     : fallback;
}

/*
 * Reads the operands that are registers outside brackets or bank constants. With `has_result`, it
 * skips the first register.
 */
static void read_operands(const struct instruction *instruction, bool has_result, enum real type,
			  struct reals *ret)
{
	const struct value *value = instruction->values;
	uint32_t halves =
		ONE_OF(instruction->shape, "F2F", "MUFU") && !strstr(instruction->shape, "_V2")
			? LOW_HALF
			: BOTH_HALVES;
	for (const char *at = shape_operands(instruction->shape); *at; at += *at == ',') {
		size_t length = strcspn(at, ",");
		const char *first = at + strspn(at, " -|!~");
		struct real_operand operand = { type, *first, (uint32_t)value->integer,
						.halves = halves_of(at, length, halves) };
		if (starts_with(first, "C[#][#]"))
			operand = (struct real_operand){ type, VALUE_NUMBER,
							 (uint32_t)value[1].integer,
							 (uint32_t)value->integer, operand.halves };
		bool is_register = *first == VALUE_REGISTER || *first == VALUE_UNIFORM;
		if (is_register && has_result)
			has_result = false;
		else if (ret->operand_count < MOST_REALS &&
			 (is_register ? value->integer != ALL_ONES : starts_with(first, "C[#][#]")))
			ret->operands[ret->operand_count++] = operand;
		for (; length--; at++)
			value += strchr("rupqbs#", *at) != NULL;
	}
}

static int stored_width(const char *shape)
{
	return shape_is(shape, "STSM")		  ? matrix_count(shape)
	       : shape_has_modifier(shape, "128") ? 4
	       : shape_has_modifier(shape, "64") || shape_has_modifier(shape, "F64") ? 2
										     : 1;
}

static void find_widths(const char *shape, struct reals *reals, int *source_width)
{
	bool is_store = reals->role >= ROLE_STORE;
	bool is_wide =
		reals->result.type == REAL_F64 || (shape_is(shape, "F2I") && strstr(shape, "64"));
	*source_width = is_store ? stored_width(shape) : reals->role == ROLE_TENSOR ? FRAGMENT : 1;
	if (!reals->written.count || is_store)
		return;
	if (reals->role == ROLE_TENSOR)
		reals->written.count = tensor_width(shape, reals->result.type);
	else if (shape_is(shape, "LDSM"))
		reals->written.count = matrix_count(shape);
	else if (ONE_OF(shape, "TEX", "TLD", "SULD", "LDTM"))
		reals->written.count = FRAGMENT;
	else if (is_wide)
		reals->written.count = 2;
}

struct reals reals_of(const struct instruction *instruction)
{
	const char *shape = instruction->shape;
	struct reals reals = { role_of(instruction), usage_of(instruction).written };
	enum real types[2] = { 0 };
	int width;
	/* A result in RZ takes a place among the operands too. */
	bool has_result = reals.role < ROLE_STORE || starts_with(shape, "ATOM");
	if (reals.written.first >= UNIFORM_BASE)
		reals.written.count = 0;
	if (reals.role == ROLE_INTEGER && find_types(shape, types))
		reals.role = ROLE_ARITHMETIC;
	else if (reals.role == ROLE_TENSOR || reals.role == ROLE_STORE)
		types[0] = type_or(shape, 0, shape_is(shape, "DMMA") ? REAL_F64 : REAL_NONE);
	bool is_narrow = shape_has_modifier(shape, "U16") || shape_has_modifier(shape, "S16");
	bool is_single = ONE_OF(shape, "F2F", "I2F", "MUFU") && !strstr(shape, "_V2");
	reals.result =
		(struct real_operand){ types[0], VALUE_REGISTER, (uint32_t)reals.written.first,
				       .halves = is_single || is_narrow ? LOW_HALF : BOTH_HALVES };
	read_operands(instruction, has_result, types[1], &reals);
	find_widths(shape, &reals, &width);
	for (size_t i = 0; i < reals.operand_count; i++) {
		const struct real_operand *operand = &reals.operands[i];
		/* A shuffle's lane operand is not data. */
		if (operand->kind == VALUE_REGISTER && !(i && shape_is(shape, "SHFL")))
			reals.sources[reals.source_count++] = (struct register_run){
				(int)operand->number + (operand->type == REAL_F64), width
			};
	}
	/* Compilers load a constant by an HFMA2 of zeros. */
	if (!reals.operand_count && (reals.role == ROLE_COPY || shape_is(shape, "HFMA2")))
		reals.role = ROLE_CONSTANT;
	else if (reals.role == ROLE_COPY && !reals.source_count)
		reals.role = ROLE_ARGUMENT;
	if (reals.role != ROLE_ARITHMETIC || !types[1])
		reals.operand_count = 0;
	return reals;
}
