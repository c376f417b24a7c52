/* The table of commands. */
#pragma once

#include "client/invocation.h"

extern const struct command commands[];
extern const size_t command_count;

const struct command *command_find(const char *name);
const char *command_summary(const struct command *command);
bool command_takes_pid(const struct command *command);

/* In place of -p. The commands with a --match of their own do not. */
bool command_takes_match(const struct command *command);
