/*
 * The hooks on graphs, and the list of the executables that they have seen. The driver cannot list
 * executables, so one that predates the agent is found at its next launch, upload or update.
 */
#pragma once

#include <stdbool.h>

/* Installs any missing hooks on graphs. Returns the name of a hook that fails, or NULL. */
const char *graph_hooks_lay(void);

/*
 * For the agent's thread: calls graph_settle() on each graph of a context. Returns false if a graph
 * that the program is using has not yet seen the current rules.
 */
bool graphs_settle(unsigned long long context_id);

/* For the agent's thread: calls timing_drop() on each graph, once no launch is being timed. */
void graphs_stop_timing(double until_ms);
