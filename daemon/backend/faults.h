/* Waiting for a fault of a process's GPU with the debugger held. */
#pragma once

#include "backend/live.h"

/*
 * Turns the wait for a fault on or off, outside a command. While the wait is on, the debugger stays
 * held, and the agent still does what it can. A fault then halts the GPU until the wait is turned
 * off, for half a minute at most. Turning the wait on again retakes the debugger if another command
 * has had to release it.
 */
struct error *faults_await(struct live *live, bool is_on);

/*
 * Finds the program's allocation that is nearest to the address. Leaves *ret alone if none is near.
 */
struct error *faults_find_allocation(struct live *live, uint64_t address,
				     const struct arena *arenas, size_t arena_count,
				     struct span *ret);
