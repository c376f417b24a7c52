#include "proto/jsonrpc.h"

#include "base/text.h"

json_t *json_printable(const char *text)
{
	autofree char *safe = printable(text, false);
	return json_string(safe);
}

json_t *jsonrpc_error_object(const struct error *err)
{
	autofree char *message = printable(err->message, true);
	return json_pack("{si ss s{ss}}", "code", err->code, "message", message, "data", "name",
			 error_name(err->code));
}

/* Borrows id. Consumes result and err, of which one is NULL. */
static char *reply_to(json_t *id, json_t *result, struct error *err)
{
	autojson json_t *reply =
		json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, err ? "error" : "result",
			  err ? jsonrpc_error_object(err) : result);
	free(err);
	return json_dumps(reply, JSON_COMPACT);
}

char *jsonrpc_refusal(struct error *err)
{
	return reply_to(NULL, NULL, err);
}

static bool valid_id(json_t *id)
{
	return json_is_string(id) || json_is_number(id) || json_is_null(id);
}

static struct error *check_envelope(json_t *request)
{
	json_t *id = json_object_get(request, "id"), *params = json_object_get(request, "params");
	const char *version = json_string_value(json_object_get(request, "jsonrpc"));
	const char *flaw = NULL;
	if (!json_is_object(request))
		flaw = "be an object";
	else if (!version || strcmp(version, "2.0") != 0)
		flaw = "have \"jsonrpc\": \"2.0\"";
	else if (!json_is_string(json_object_get(request, "method")))
		flaw = "name its method in a string";
	else if (id && !valid_id(id))
		flaw = "have a string, a number or null as its id";
	else if (params && !json_is_object(params) && !json_is_array(params))
		flaw = "have its params in an object or an array";
	return flaw ? error_new(ERR_INVALID_REQUEST, "a request must %s", flaw) : NULL;
}

static struct error *call(json_t *request, method_handler *handle, json_t **result)
{
	const char *name = json_string_value(json_object_get(request, "method"));
	const struct method *method = method_find(name);
	autojson json_t *params = NULL;
	if (!method)
		return error_new(ERR_NO_METHOD,
				 "there is no method '%.100s'; rpc.discover lists them", name);
	TRY(method_check_params(method, json_object_get(request, "params"), &params));
	TRY(handle(method, params, result));
	return *result ? NULL
		       : error_new(ERR_INTERNAL, "%s gave no result; please report this", name);
}

static char *serve_request(json_t *request, method_handler *handle)
{
	json_t *id = json_object_get(request, "id");
	struct error *err = check_envelope(request);
	if (err)
		return reply_to(valid_id(id) ? id : NULL, NULL, err);
	autojson json_t *result = NULL;
	err = call(request, handle, &result);
	if (id)
		return reply_to(id, err ? NULL : TAKE(result), err);
	free(err);
	return NULL;
}

static struct error *refuse_as_too_much(const struct method *method, json_t *params,
					json_t **result)
{
	(void)params;
	(void)result;
	return error_new(ERR_LIMIT,
			 "%s was not run, since the batch's replies exceed %d MiB already; send "
			 "smaller batches",
			 method->name, LIMIT_UNREAD_BYTES >> 20);
}

static char *serve_batch(json_t *batch, method_handler *handle)
{
	size_t count = json_array_size(batch), size = 0;
	if (!count)
		return jsonrpc_refusal(
			error_new(ERR_INVALID_REQUEST, "a batch must hold a request"));
	char *replies = NULL;
	for (size_t i = 0; i < count; i++) {
		autofree char *reply =
			serve_request(json_array_get(batch, i),
				      size > LIMIT_UNREAD_BYTES ? refuse_as_too_much : handle);
		if (reply) {
			append_text(&replies, "%c%s", replies ? ',' : '[', reply);
			size += strlen(reply);
		}
	}
	if (replies)
		append_text(&replies, "]");
	return replies;
}

/* Checks the limits before parsing, since a parsed value takes up to 80 times its text's size. */
static struct error *check_limits(const char *line, size_t length)
{
	long depth = 0;
	size_t values = 1, requests = 1;
	bool quoted = false, batch = line[strspn(line, " \t\r")] == '[';
	for (size_t i = 0; i < length; i++) {
		char next = line[i];
		if (quoted || next == '"') {
			i += next == '\\';
			quoted ^= next == '"';
			continue;
		}
		bool opens = next == '[' || next == '{';
		depth += opens - (next == ']' || next == '}');
		values += opens || next == ',';
		requests += batch && depth == 1 && next == ',';
		if (depth > LIMIT_NESTING)
			return error_new(ERR_LIMIT, "a message may nest %d levels deep; flatten it",
					 LIMIT_NESTING);
	}
	if (requests > LIMIT_BATCH)
		return error_new(ERR_LIMIT,
				 "a batch may hold %d requests, and this one has %zu; split it",
				 LIMIT_BATCH, requests);
	return values > LIMIT_VALUES
		       ? error_new(ERR_LIMIT, "a message may hold %d values; split it",
				   LIMIT_VALUES)
		       : NULL;
}

char *jsonrpc_serve(const char *line, size_t length, method_handler *handle)
{
	const char *text = skip_bom(line);
	length -= (size_t)(text - line);
	if (strspn(text, " \t\r") == length)
		return NULL;
	struct error *too_large = check_limits(text, length);
	if (too_large)
		return jsonrpc_refusal(too_large);
	json_error_t problem;
	autojson json_t *message =
		json_loadb(text, length, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
	if (!message)
		return jsonrpc_refusal(error_new(
			ERR_PARSE,
			"not JSON at column %d (%s); send each message whole, on one line",
			problem.column, problem.text));
	return json_is_array(message) ? serve_batch(message, handle)
				      : serve_request(message, handle);
}

char *jsonrpc_request(const struct method *method, json_t *params)
{
	autojson json_t *request = json_pack("{ss si ss sO}", "jsonrpc", "2.0", "id", 1, "method",
					     method->name, "params", params);
	return json_dumps(request, JSON_COMPACT);
}

struct error *jsonrpc_read_reply(const char *line, json_t **result)
{
	autojson json_t *reply = json_loads(line, 0, NULL);
	int code;
	const char *message;
	if (!json_unpack(reply, "{s{si ss}}", "error", "code", &code, "message", &message))
		return error_new(code, "%s", message);
	if (json_unpack(reply, "{sO}", "result", result))
		return error_new(ERR_NO_DAEMON, "what answers on the socket is not cudalived; set "
						"CUDALIVE_SOCKET to another path");
	return NULL;
}

char *jsonrpc_notification(const char *method, json_t *params)
{
	autojson json_t *message =
		json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params", params);
	return json_dumps(message, JSON_COMPACT);
}

json_t *jsonrpc_read_notification(const char *line)
{
	return starts_with(line, "{\"jsonrpc\":\"2.0\",\"method\":") ? json_loads(line, 0, NULL)
								     : NULL;
}

bool jsonrpc_is_cancel(const char *line, size_t length)
{
	autojson json_t *request = json_loadb(line, length, 0, NULL);
	const char *name = json_string_value(json_object_get(request, "method"));
	return name && strcmp(name, methods[METHOD_cancel].name) == 0;
}
