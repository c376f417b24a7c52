/* Checking JSON values against the method table. */
#include <inttypes.h>

#include "base/text.h"
#include "proto/methods.h"

static struct error *wrong(const char *path, const char *wanted)
{
	return error_new(ERR_INVALID_PARAMS, "%s must be %s", path, wanted);
}

static struct error *check_integer(json_t *value, const char *path, int64_t least, int64_t most)
{
	if (!json_is_integer(value))
		return wrong(path, "a whole number");
	if (most && (json_integer_value(value) < least || json_integer_value(value) > most))
		return error_new(ERR_INVALID_PARAMS, "%s must be from %" PRId64 " to %" PRId64,
				 path, least, most);
	return NULL;
}

/* A script that reads a file as plain UTF-8 passes its byte order mark on. */
static void drop_bom(json_t *string)
{
	const char *text = json_string_value(string), *rest = skip_bom(text);
	if (rest != text)
		json_string_set_nocheck(string, rest);
}

static struct error *check_string(const struct field *field, json_t *value, const char *path)
{
	if (!json_is_string(value))
		return wrong(path, "a string");
	drop_bom(value);
	autofree char *list = NULL;
	for (const char *const *choice = field->choices; choice && *choice; choice++) {
		if (strcasecmp(*choice, json_string_value(value)) == 0)
			return NULL;
		append_text(&list, "%s%s", list ? ", " : "one of ", *choice);
	}
	return list ? wrong(path, list) : NULL;
}

static struct error *check_hex(json_t *value, const char *path)
{
	CLEANUP(bytes_free) struct bytes bytes = { 0 };
	if (!json_is_string(value))
		return wrong(path, "a string of hex digits");
	drop_bom(value);
	return error_prefix(hex_parse(json_string_value(value), &bytes), "%s: ", path);
}

static struct error *check_object(const struct field *field, json_t *value, const char *path)
{
	autofree char *inside = xasprintf("%s.", path);
	if (!json_is_object(value))
		return wrong(path, "an object");
	return field->fields ? fields_check(field->fields, value, inside) : NULL;
}

static struct error *check_array(const struct field *field, json_t *value, const char *path)
{
	if (!json_is_array(value))
		return wrong(path, "an array");
	for (size_t i = 0; i < json_array_size(value); i++) {
		autofree char *place = xasprintf("%s[%zu]", path, i);
		json_t *item = json_array_get(value, i);
		TRY(field->type == FIELD_IDS	   ? check_integer(item, place, 1, INT32_MAX)
		    : field->type == FIELD_STRINGS ? check_string(field, item, place)
						   : check_object(field, item, place));
	}
	return NULL;
}

static struct error *check_value(const struct field *field, json_t *value, const char *path)
{
	switch (field->type) {
	case FIELD_BOOL:
		return json_is_boolean(value) ? NULL : wrong(path, "true or false");
	case FIELD_INT:
		return check_integer(value, path, field->least, field->most);
	case FIELD_NUMBER:
		return json_is_number(value) ? NULL : wrong(path, "a number");
	case FIELD_STRING:
		return check_string(field, value, path);
	case FIELD_HEX:
		return check_hex(value, path);
	case FIELD_OBJECT:
		return check_object(field, value, path);
	default:
		return check_array(field, value, path);
	}
}

struct error *fields_check(const struct field *fields, json_t *object, const char *path)
{
	const char *key;
	json_t *value;
	json_object_foreach (object, key, value) {
		if (field_find(fields, key))
			continue;
		autofree char *known = NULL;
		for (const struct field *field = fields; field->name; field++)
			append_text(&known, "%s%s", known ? ", " : "", field->name);
		return error_new(ERR_INVALID_PARAMS, "%s%.100s is unknown; the known names are: %s",
				 path, key, known ? known : "none");
	}
	for (const struct field *field = fields; field->name; field++) {
		value = json_object_get(object, field->name);
		if (value && !json_is_null(value)) {
			autofree char *place = xasprintf("%s%s", path, field->name);
			TRY(check_value(field, value, place));
		} else if (field->required) {
			return error_new(ERR_INVALID_PARAMS, "%s%s is missing; give %s", path,
					 field->name, field->summary);
		}
	}
	return NULL;
}

struct error *method_check_params(const struct method *method, json_t *params, json_t **ret)
{
	autojson json_t *named = json_is_object(params) ? json_copy(params) : json_object();
	for (size_t i = 0; i < json_array_size(params); i++) {
		if (!method->params[i].name)
			return error_new(ERR_INVALID_PARAMS,
					 "%s takes at most %zu parameters; rpc.discover lists them",
					 method->name, i);
		json_object_set(named, method->params[i].name, json_array_get(params, i));
	}
	TRY(fields_check(method->params, named, ""));
	for (const struct field *field = method->params; field->name; field++)
		if (json_is_null(json_object_get(named, field->name)))
			json_object_del(named, field->name);
	*ret = TAKE(named);
	return NULL;
}

const char *text_of(json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));
	return text ? text : "";
}

struct bytes member_bytes(json_t *object, const char *name)
{
	struct bytes bytes = { 0 };
	const char *text = json_string_value(json_object_get(object, name));
	if (text)
		free(hex_parse(text, &bytes));
	return bytes;
}
