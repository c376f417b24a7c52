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
	FIELD_VALUE, /* a number, or a string for one that JSON cannot hold; only in results */
	FIELD_VALUES,
};

/* A list of fields ends with one that has no name. */
struct field {
	const char *name;
	enum field_type type;
	const char *summary;
	bool required;
	int64_t least, most;	    /* FIELD_INT, when most is not 0 */
	const char *const *choices; /* FIELD_STRING; ends with NULL */
	const struct field *fields; /* of an object; NULL leaves it open */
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

/* In the order of enum flush_method; ends with NULL. */
extern const char *const flush_method_names[];

/* The values of --strategy; ends with NULL. */
extern const char *const strategy_choice_names[];

/* "auto", and then the names of enum route; ends with NULL. */
extern const char *const route_names[];

/* In the order of enum time_source. */
extern const char *const time_source_names[];

extern const struct field patch_file_fields[];

const struct method *method_find(const char *name);
const struct field *field_find(const struct field *fields, const char *name);

/* Checks an object's members. One that is null counts as absent. `path` goes before their names. */
struct error *fields_check(const struct field *fields, json_t *object, const char *path);

/* A member's text; "" when it is absent. */
const char *text_of(json_t *object, const char *name);

/* A member that has passed the check for FIELD_HEX; empty when it is absent. */
struct bytes member_bytes(json_t *object, const char *name);

/* Takes parameters by name, by position or absent, and gives a new, checked object. */
struct error *method_check_params(const struct method *method, json_t *params, json_t **ret);

/* The OpenRPC document. */
json_t *methods_describe(void);
