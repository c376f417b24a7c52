/* Parses the command line into a method's parameters. */
#pragma once

#include "client/invocation.h"

enum request { REQUEST_COMMAND, REQUEST_HELP, REQUEST_VERSION };

/* invocation->command is set as soon as it is known, and may stay NULL for help. */
struct error *arguments_parse(int argc, char **argv, struct invocation *invocation,
			      enum request *ret);
