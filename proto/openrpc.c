/* The method table as an OpenRPC document. */
#include "config.h"
#include "proto/methods.h"

static json_t *schema_of(const struct field *field);

static json_t *object_schema(const struct field *fields)
{
	json_t *properties = json_object(), *required = json_array();
	for (const struct field *field = fields; field && field->name; field++) {
		json_object_set_new(properties, field->name, schema_of(field));
		if (field->required)
			json_array_append_new(required, json_string(field->name));
	}
	return json_pack("{ss so so}", "type", "object", "properties", properties, "required",
			 required);
}

static json_t *schema_of(const struct field *field)
{
	static const char *const types[] = {
		[FIELD_BOOL] = "boolean",  [FIELD_INT] = "integer",   [FIELD_NUMBER] = "number",
		[FIELD_STRING] = "string", [FIELD_HEX] = "string",    [FIELD_IDS] = "array",
		[FIELD_STRINGS] = "array", [FIELD_OBJECT] = "object", [FIELD_OBJECTS] = "array",
		[FIELD_INDEX] = "array",   [FIELD_VALUE] = "number",  [FIELD_VALUES] = "array",
	};
	const char *type = types[field->type];
	json_t *schema = field->type == FIELD_OBJECT ? object_schema(field->fields) : json_object();
	json_object_set_new(schema, "type",
			    field->required ? json_string(type) : json_pack("[ss]", type, "null"));
	json_object_set_new(schema, "description", json_string(field->summary));
	if (field->type == FIELD_OBJECTS)
		json_object_set_new(schema, "items", object_schema(field->fields));
	else if (field->type == FIELD_IDS || field->type == FIELD_STRINGS)
		json_object_set_new(
			schema, "items",
			json_pack("{ss}", "type", field->type == FIELD_IDS ? "integer" : "string"));
	else if (field->type == FIELD_INDEX)
		json_object_set_new(schema, "items", json_pack("{ss}", "type", "integer"));
	else if (field->type == FIELD_VALUES)
		json_object_set_new(schema, "items",
				    json_pack("{s[ss]}", "type", "number", "string"));
	else if (field->type == FIELD_VALUE)
		json_array_append_new(json_object_get(schema, "type"), json_string("string"));
	if (field->most) {
		json_object_set_new(schema, "minimum", json_integer(field->least));
		json_object_set_new(schema, "maximum", json_integer(field->most));
	}
	if (field->choices)
		json_object_set_new(schema, "enum", json_array());
	for (const char *const *choice = field->choices; choice && *choice; choice++)
		json_array_append_new(json_object_get(schema, "enum"), json_string(*choice));
	if (field->choices && !field->required)
		json_array_append_new(json_object_get(schema, "enum"), json_null());
	return schema;
}

/*
 * OpenRPC allows no optional parameter before a required one. An optional parameter in that
 * position is therefore described as required, and accepts null.
 */
static bool needs_position(const struct field *field)
{
	while (field->name && !field->required)
		field++;
	return field->name;
}

static json_t *describe_method(const struct method *method)
{
	json_t *params = json_array();
	for (const struct field *field = method->params; field->name; field++)
		json_array_append_new(params,
				      json_pack("{ss ss sb so}", "name", field->name, "summary",
						field->summary, "required", needs_position(field),
						"schema", schema_of(field)));
	return json_pack("{ss ss ss so s{ss so}}", "name", method->name, "summary", method->summary,
			 "paramStructure", "either", "params", params, "result", "name", "result",
			 "schema", object_schema(method->result));
}

json_t *methods_describe(void)
{
	json_t *list = json_array(), *errors = json_object();
	for (size_t i = 0; i < METHOD_COUNT; i++)
		json_array_append_new(list, describe_method(&methods[i]));
#define X(constant, number, name, status)                                                          \
	json_object_set_new(errors, name, json_pack("{si ss}", "code", constant, "message", name));
	ERROR_CODES(X)
#undef X
	return json_pack("{ss s{ss ss} so s{so}}", "openrpc", "1.3.2", "info", "title", "cudalive",
			 "version", CUDALIVE_VERSION, "methods", list, "components", "errors",
			 errors);
}
