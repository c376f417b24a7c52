/* libcuda has one callback for tools. The debugger cannot attach while a profiler has it. */
#pragma once

#include "worker/process.h"

/* Where that process keeps the callback; 0 if that cannot be told. */
uint64_t subscriber_address(const struct process *process);

/* Takes the callback from a CUPTI that the agent has finalized, if that has it. */
struct error *subscriber_evict(const struct process *process);

/*
 * The library that has the callback in that process, unless it is the debugger's or the agent. NULL
 * also where that cannot be told. The caller frees it.
 */
char *subscriber_find(const struct process *process);
