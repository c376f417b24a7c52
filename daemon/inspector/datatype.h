/* The types in which people read and write data, such as f32. */
#pragma once

#include "base/error.h"

enum datatype_kind { KIND_UNSIGNED, KIND_SIGNED, KIND_HEX, KIND_REAL };

struct datatype {
	const char *name;
	uint32_t size;
	enum datatype_kind kind;
};

/* Finds a type by its name, in any letter case. Accepts C's names too, such as float. */
struct error *datatype_find(const char *name, const struct datatype **ret);

/* Returns the type of that kind and size, or NULL if there is none. */
const struct datatype *datatype_of(enum datatype_kind kind, uint64_t size);

/* Gives the value's bits. Hex after "0x" is taken as bits for every type. */
struct error *datatype_parse(const struct datatype *type, const char *text, uint64_t *ret);

/* Returns the number that the bits represent in the type. */
double datatype_value(const struct datatype *type, uint64_t bits);

/* Text that reads back as the same value. The caller frees it. */
char *datatype_format(const struct datatype *type, const void *bytes);
