/*
 * A time limit for a loop that waits for the program or its driver. The kernel driver can stall
 * everything on a GPU for seconds, in which nothing that is awaited can happen, so such a stall
 * does not count. It shows as a long round, or as a thread that is blocked in the kernel.
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

struct timeout {
	pid_t target; /* its blocked threads count as the worker's own do; may be 0 */
	double deadline, last_round, last_look, excused_ms;
};

struct timeout timeout_for(pid_t target, double ms);

/* The stalls that were excused so far still count towards their limit. */
void timeout_restart(struct timeout *timeout, double ms);

/* To be asked once in each round. */
bool timeout_is_over(struct timeout *timeout);
