/* --help, from the tables of commands and methods. */
#pragma once

#include "client/parse/table.h"

/* For one command, or for all when it is NULL. */
void help_print(const struct command *command);
