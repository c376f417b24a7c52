/* --help, from the tables of commands and methods. */
#pragma once

#include "client/parse/table.h"

/* Prints a command's help, or the list of all commands when `command` is NULL. */
void help_print(const struct command *command);
