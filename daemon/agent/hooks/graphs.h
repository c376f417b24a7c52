/*
 * The hooks on graphs, and the list of the executables that have passed them. The driver lists
 * none, so one from before the agent is known from its next launch, upload or update.
 */
#pragma once

#include <stdbool.h>

/* Lays them, unless they are in place. Gives the name of one that cannot be laid, or NULL. */
const char *graph_hooks_lay(void);

/*
 * For the agent's thread: brings the graphs of a context up to the present rules, as far as
 * graph_settle() does. False while one that the program is using has not seen them.
 */
bool graphs_settle(unsigned long long context_id);

/* For the agent's thread, once no launch is timed any more: timing_drop() for each graph. */
void graphs_stop_timing(double until_ms);
