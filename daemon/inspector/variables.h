/* Finding the program's __device__, __constant__ and __managed__ variables by name. */
#pragma once

#include "engine/program.h"

/* Finds a variable, within a command. Also finds the variables that replacements have added. */
struct error *variable_find(struct program *program, const char *name, struct span *ret);
