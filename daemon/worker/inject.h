/* Loading the agent into the target. */
#pragma once

#include "worker/process.h"

/* Fails if the process's C library cannot load the agent. Changes nothing. */
struct error *inject_check(const struct process *process);

/*
 * Loads and starts the agent. The debugger must be released. Returns the target's descriptor of a
 * new channel.
 */
struct error *inject_agent(const char *path, uint64_t *ret);
