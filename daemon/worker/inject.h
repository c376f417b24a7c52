/* Loading the agent into the target. */
#pragma once

#include "base/error.h"

/* With the debugger released. Gives the target's descriptor of a new channel. */
struct error *inject_agent(const char *path, uint64_t *ret);
