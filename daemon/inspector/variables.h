/* Finding the program's __device__, __constant__ and __managed__ variables by name. */
#pragma once

#include "engine/program.h"

/* Within a command. Also finds those that replacements have brought. */
struct error *variable_find(struct program *program, const char *name, struct span *ret);
