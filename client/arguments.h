/* From the command line to a method's parameters. */
#pragma once

#include "client/commands.h"

enum request { REQUEST_COMMAND, REQUEST_HELP, REQUEST_VERSION };

/* invocation->command is set as soon as it is known, and may stay NULL for help. */
struct error *arguments_parse(int argc, char **argv, struct invocation *invocation,
			      enum request *ret);
void invocation_free(struct invocation *invocation);

/* A JSON string, or an error for text that is not UTF-8. */
struct error *argument_string(const char *text, json_t **ret);
