/* compile_commands.json. */
#pragma once

#include "compiler/flags.h"

struct call;

/* Adds the flags for the call's "path": its database's, the call's own, and its environment's. */
struct error *call_gather_flags(const struct call *call, struct flags *flags);

/*
 * Adds the flags with which the project compiles the file, from the nearest database that lists it:
 * in its folder or one above, or in a "build" folder of those.
 */
struct error *database_add_flags(const char *path, struct flags *flags);
