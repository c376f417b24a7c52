/* JSON-RPC 2.0, one message a line. */
#pragma once

#include "proto/methods.h"

/* docs/protocol.md documents these limits. */
enum {
	LIMIT_MESSAGE_BYTES = 16 << 20,
	LIMIT_FILE_BYTES = 1 << 30, /* of a listing or a patch file */
	LIMIT_NESTING = 32,
	LIMIT_BATCH = 256,
	LIMIT_VALUES = 1 << 20,
	LIMIT_CONNECTIONS = 64,
	LIMIT_UNREAD_BYTES = 32 << 20,
};

/* params is checked and borrowed. *result is a new reference. */
typedef struct error *method_handler(const struct method *method, json_t *params, json_t **result);

/* Answers one line. The reply has no newline, and is NULL if the line needs no reply. */
char *jsonrpc_serve(const char *line, size_t length, method_handler *handle);

/* The reply to a message whose id is not known. Consumes err. */
char *jsonrpc_refusal(struct error *err);

/* The "error" member of a reply. */
json_t *jsonrpc_error_object(const struct error *err);

/* Formats a request for the method. Borrows params. */
char *jsonrpc_request(const struct method *method, json_t *params);

/* Turns a reply into its result or its error. */
struct error *jsonrpc_read_reply(const char *line, json_t **result);

/* Makes a JSON string from text with arbitrary bytes, such as a name read from the target. */
json_t *json_printable(const char *text);

/* Formats a notification, which the daemon sends ahead of a reply. Consumes params. */
char *jsonrpc_notification(const char *method, json_t *params);

/* Parses a notification. Returns NULL if the line is not a notification. */
json_t *jsonrpc_read_notification(const char *line);

/* Whether the line is a request.cancel. */
bool jsonrpc_is_cancel(const char *line, size_t length);
