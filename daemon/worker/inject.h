/* Loading the agent into the target. */
#pragma once

#include "worker/process.h"

/* Fails if the process's C library cannot load it. Changes nothing. */
struct error *inject_check(const struct process *process);

/* With the debugger released. Gives the target's descriptor of a new channel. */
struct error *inject_agent(const char *path, uint64_t *ret);
