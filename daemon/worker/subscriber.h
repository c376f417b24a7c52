/* libcuda has one callback for tools. The debugger cannot attach while a profiler has it. */
#pragma once

#include "worker/process.h"

/* Returns the address at which the process keeps the callback, or 0 if it is unknown. */
uint64_t subscriber_address(const struct process *process);

/* Unsubscribes the callback if it is left over from a CUPTI that the agent has finalized. */
struct error *subscriber_evict(const struct process *process);

/*
 * Returns the path of the library that holds the callback, which the caller frees. Returns NULL if
 * the holder is the debugger library or the agent, or is unknown.
 */
char *subscriber_find(const struct process *process);
