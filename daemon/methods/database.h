/* compile_commands.json, and the other sources of a call's flags. */
#pragma once

#include "compiler/flags.h"

struct call;

/*
 * Adds the flags for the call's "path": the call's own, its environment's, and those of the nearest
 * database that lists the file, in its folder or one above, or in a "build" folder of those.
 */
struct error *call_gather_flags(const struct call *call, struct flags *flags);
