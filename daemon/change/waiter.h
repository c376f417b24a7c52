/*
 * The thread that binds a process's waiting patches, while the agent holds their kernels' first
 * launches. It lives only while a patch waits and the agent runs, and it never takes the debugger.
 */
#pragma once

#include "change/targets.h"

/* Before each unlock: follows any change of the waiting patches, of the agent or of the attach. */
void waiter_tend(struct target *target);

/* Returns once every thread has ended. */
void waiters_end(void);
