/*
 * A time limit for a loop that waits for the program or its driver. The kernel driver can stall
 * everything on a GPU for seconds, in which nothing that is awaited can happen, so such a stall
 * does not count. A stall shows as a long round of the loop, or as a thread that is blocked in the
 * Linux kernel.
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

struct timeout {
	pid_t target; /* a process whose blocked threads also show a stall; may be 0 */
	double deadline, last_round, last_look, excused_ms;
};

struct timeout timeout_for(pid_t target, double ms);

/*
 * Sets a new deadline. The stalls that were excused so far still count towards the limit on stalls.
 */
void timeout_restart(struct timeout *timeout, double ms);

/* Call this once in each round of the loop. */
bool timeout_is_over(struct timeout *timeout);
