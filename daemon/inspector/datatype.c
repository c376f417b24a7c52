#include "inspector/datatype.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "sass/floats.h"

static const struct datatype types[] = {
	{ "u8", 1, KIND_UNSIGNED },  { "u16", 2, KIND_UNSIGNED }, { "u32", 4, KIND_UNSIGNED },
	{ "u64", 8, KIND_UNSIGNED }, { "s8", 1, KIND_SIGNED },	  { "s16", 2, KIND_SIGNED },
	{ "s32", 4, KIND_SIGNED },   { "s64", 8, KIND_SIGNED },	  { "x8", 1, KIND_HEX },
	{ "x16", 2, KIND_HEX },	     { "x32", 4, KIND_HEX },	  { "x64", 8, KIND_HEX },
	{ "f16", 2, KIND_REAL },     { "bf16", 2, KIND_REAL },	  { "f32", 4, KIND_REAL },
	{ "f64", 8, KIND_REAL },
};

static const char *const aliases[][2] = {
	{ "i8", "s8" },
	{ "i16", "s16" },
	{ "i32", "s32" },
	{ "i64", "s64" },
	{ "hex", "x32" },
	{ "ptr", "x64" },
	{ "half", "f16" },
	{ "__half", "f16" },
	{ "__nv_bfloat16", "bf16" },
	{ "float", "f32" },
	{ "double", "f64" },
	{ "bool", "u8" },
	{ "char", "s8" },
	{ "signed char", "s8" },
	{ "unsigned char", "u8" },
	{ "short", "s16" },
	{ "unsigned short", "u16" },
	{ "int", "s32" },
	{ "unsigned", "u32" },
	{ "unsigned int", "u32" },
	{ "long", "s64" },
	{ "unsigned long", "u64" },
	{ "long long", "s64" },
	{ "unsigned long long", "u64" },
};

struct error *datatype_find(const char *name, const struct datatype **ret)
{
	autofree char *copy = xstrdup(name);
	autofree char *list = NULL;
	const char *wanted = trim(copy);
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (strcasecmp(wanted, aliases[i][0]) == 0)
			wanted = aliases[i][1];
	for (const struct datatype *type = types; type < types + ARRAY_SIZE(types); type++) {
		if (strcasecmp(wanted, type->name) == 0) {
			*ret = type;
			return NULL;
		}
		append_text(&list, " %s", type->name);
	}
	return error_new(ERR_INVALID_PARAMS, "'%s' is no type; give one of%s", name, list);
}

const struct datatype *datatype_of(enum datatype_kind kind, uint64_t size)
{
	for (const struct datatype *type = types; type < types + ARRAY_SIZE(types); type++)
		if (type->kind == kind && type->size == size)
			return type;
	return NULL;
}

static enum number_format format_of(const struct datatype *type)
{
	if (type->size == 2)
		return *type->name == 'b' ? FORMAT_BF16 : FORMAT_F16;
	return type->size == 4 ? FORMAT_F32 : FORMAT_F64;
}

static uint64_t mask_of(const struct datatype *type)
{
	return UINT64_MAX >> (64 - 8 * type->size);
}

static bool parse_real(const struct datatype *type, const char *text, uint64_t *ret)
{
	char *end;
	double value = strtod(text, &end);
	*ret = mask_of(type) >> 1;
	bool overflows = isinf(value) && !strpbrk(text, "iI");
	return end != text && (!*end || strcasecmp(end, "f") == 0) && !overflows &&
	       (isnan(value) || float_encode(format_of(type), value, ret));
}

static bool parse_integer(const struct datatype *type, const char *text, uint64_t *ret)
{
	bool negative = *text == '-';
	uint64_t most = type->kind == KIND_SIGNED ? (mask_of(type) >> 1) + negative
			: negative		  ? 0
						  : mask_of(type);
	if (!number_parse(text + (negative || *text == '+'), ret) || *ret > most)
		return false;
	*ret = (negative ? -*ret : *ret) & mask_of(type);
	return true;
}

struct error *datatype_parse(const struct datatype *type, const char *text, uint64_t *ret)
{
	autofree char *copy = xstrdup(text);
	const char *plain = trim(copy);
	if (strncasecmp(plain, "0x", 2) == 0 ? number_parse(plain, ret) && *ret <= mask_of(type)
	    : type->kind == KIND_REAL	     ? parse_real(type, plain, ret)
					     : parse_integer(type, plain, ret))
		return NULL;
	return error_new(
		ERR_INVALID_PARAMS,
		"'%s' is no value of type %s; give another value, or a type such as s32 or f32",
		plain, type->name);
}

/* Whole tensors pass through here, so the common types have a fast path. */
double datatype_value(const struct datatype *type, uint64_t bits)
{
	enum { HALF_EXPONENT = 0x7c00, HALF_SIGN = 0x8000 };
	int unused = 64 - 8 * (int)type->size;
	float single;
	if (type->kind != KIND_REAL)
		return type->kind == KIND_SIGNED ? (double)((int64_t)(bits << unused) >> unused)
						 : (double)bits;
	enum number_format format = format_of(type);
	if (format == FORMAT_F64 ||
	    (format == FORMAT_F16 && (bits & HALF_EXPONENT) == HALF_EXPONENT))
		return float_decode(format, bits);
	uint32_t word = (uint32_t)(format == FORMAT_F32 ? bits
				   : format == FORMAT_BF16
					   ? bits << 16
					   : (bits & HALF_SIGN) << 16 | (bits % HALF_SIGN) << 13);
	memcpy(&single, &word, sizeof single);
	return format == FORMAT_F16 ? single * 0x1p112 : single;
}

char *datatype_format(const struct datatype *type, const void *bytes)
{
	enum { FEWEST_DIGITS = 6, MOST_DIGITS = 17 };
	uint64_t bits = 0, again;
	int unused = 64 - 8 * (int)type->size;
	memcpy(&bits, bytes, type->size);
	if (type->kind == KIND_UNSIGNED)
		return xasprintf("%" PRIu64, bits);
	if (type->kind == KIND_SIGNED)
		return xasprintf("%" PRId64, (int64_t)(bits << unused) >> unused);
	if (type->kind == KIND_HEX)
		return xasprintf("0x%0*" PRIx64, type->size < 8 ? 2 * (int)type->size : 1, bits);
	double value = float_decode(format_of(type), bits);
	for (int digits = FEWEST_DIGITS;; digits++) {
		char *text = xasprintf("%.*g", digits, value);
		if (digits == MOST_DIGITS || (parse_real(type, text, &again) && again == bits))
			return text;
		free(text);
	}
}
