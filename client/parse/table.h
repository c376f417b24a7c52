/* The table of commands. */
#pragma once

#include "client/invocation.h"

extern const struct command commands[];
extern const size_t command_count;

const struct command *command_find(const char *name);
const char *command_summary(const struct command *command);
bool command_takes_pid(const struct command *command);

/*
 * Whether the command takes the common --match, which picks one process in place of -p. A command
 * with a --match of its own does not.
 */
bool command_takes_match(const struct command *command);
