/*
 * The thread that binds a process's waiting patches, while the agent holds their kernels' first
 * launches. It lives only while a patch waits and the agent runs, and it never takes the debugger.
 */
#pragma once

#include "change/targets.h"

/*
 * Updates the thread and the agent after any change to the waiting patches, the agent or the
 * attach. Runs before each unlock.
 */
void waiter_tend(struct target *target);

/* Stops all waiter threads, and returns once they have ended. */
void waiters_end(void);
