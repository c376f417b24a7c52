/*
 * The thread that binds a process's waiting patches, while the agent holds their kernels' first
 * launches. It lives only while a patch waits and the agent runs, and it never takes the debugger.
 */
#pragma once

#include <stdatomic.h>

#include "base/text.h"

struct target;

/* Part of a target. The members that are not atomic need its lock. */
struct waiter {
	atomic_uint generation; /* a thread ends when this is no longer its own */
	atomic_bool is_due;	/* the thread is to look without an arrival */
	bool runs;
	bool catches_up;     /* kernels that may be running have not been met yet */
	struct bytes names;  /* that the agent is to wait for */
	struct error *error; /* why it has not been told them, or NULL */
};

void waiter_free(struct waiter *waiter);

/* Before each unlock: follows any change of the waiting patches, of the agent or of the attach. */
void waiter_tend(struct target *target);

/* Returns once every thread has ended. */
void waiters_end(void);
