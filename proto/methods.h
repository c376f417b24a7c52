/* The one table of methods. Dispatch, parameter checks, rpc.discover and --help all read it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define autojson CLEANUP(json_decrefp)

enum field_type {
	FIELD_BOOL,
	FIELD_INT,
	FIELD_NUMBER,
	FIELD_STRING,
	FIELD_HEX, /* bytes in memory order */
	FIELD_IDS,
	FIELD_STRINGS,
	FIELD_OBJECT,
	FIELD_OBJECTS,
	FIELD_INDEX, /* x, y and z; only in results */
	FIELD_VALUE, /* a number, or a string if JSON cannot hold the number; only in results */
	FIELD_VALUES,
};

/* A list of fields ends with a field whose name is NULL. */
struct field {
	const char *name;
	enum field_type type;
	const char *summary;
	bool required;
	int64_t least, most;	    /* the range of a FIELD_INT, unless most is 0 */
	const char *const *choices; /* the allowed values of a FIELD_STRING; ends with NULL */
	const struct field *fields; /* an object's members; NULL allows any */
};

/* The table is methods.def. */
enum method_id {
#define METHOD(id, ...) METHOD_##id,
#include "proto/methods.def"
#undef METHOD
	METHOD_COUNT
};

struct method {
	enum method_id id;
	const char *name, *summary;
	const struct field *params, *result;
};

extern const struct method methods[METHOD_COUNT];

/* The names of the flush methods, in the order of enum flush_method; ends with NULL. */
extern const char *const flush_method_names[];

/* The values of --strategy; ends with NULL. */
extern const char *const strategy_choice_names[];

/* "auto", and then the names of enum route; ends with NULL. */
extern const char *const route_names[];

/* The values of --source, in the order of enum time_source. */
extern const char *const time_source_names[];

extern const struct field patch_file_fields[];

const struct method *method_find(const char *name);
const struct field *field_find(const struct field *fields, const char *name);

/*
 * Checks an object's members. A null member counts as absent. Error messages put `path` before a
 * member's name.
 */
struct error *fields_check(const struct field *fields, json_t *object, const char *path);

/* A member's text; "" when it is absent. */
const char *text_of(json_t *object, const char *name);

/* Decodes a member that has passed the check for FIELD_HEX; empty when it is absent. */
struct bytes member_bytes(json_t *object, const char *name);

/*
 * Checks parameters that are given by name, by position or not at all, and returns them as a new
 * object.
 */
struct error *method_check_params(const struct method *method, json_t *params, json_t **ret);

/* The OpenRPC document. */
json_t *methods_describe(void);
