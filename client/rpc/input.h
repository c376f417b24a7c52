/* Reading the user's files, and handing them to the daemon. */
#pragma once

#include "client/invocation.h"

/* These readers take "-" for the standard input. */

struct error *input_read_text(const char *path, char **ret);

/* Reads a file of raw bytes or of hex text, as a JSON string of hex. */
struct error *input_read_code(const char *path, json_t **ret);

/*
 * Sets the parameter `name` to `value`, which it consumes. `text` is the value's source text. If
 * that is too long for a message, or the value is NULL, sets "path" to a copy of the text instead.
 */
struct error *input_pass(json_t *params, const char *name, json_t *value, const char *text);
