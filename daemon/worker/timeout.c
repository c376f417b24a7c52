#include "worker/timeout.h"

#include <unistd.h>

#include "base/procfs.h"

/* The stalls that are excused stay well below the time that the daemon waits for an answer. */
enum { LONGEST_ROUND_MS = 300, LOOK_MS = 200, MOST_EXCUSED_MS = 30000 };

void timeout_restart(struct timeout *timeout, double ms)
{
	timeout->last_round = timeout->last_look = now_ms();
	timeout->deadline = timeout->last_round + ms;
}

struct timeout timeout_for(pid_t target, double ms)
{
	struct timeout timeout = { .target = target };
	timeout_restart(&timeout, ms);
	return timeout;
}

bool timeout_is_over(struct timeout *timeout)
{
	double now = now_ms(), stall = now - timeout->last_round - LONGEST_ROUND_MS;
	if (now - timeout->last_look >= LOOK_MS) {
		if (proc_has_blocked_thread(getpid()) ||
		    (timeout->target && proc_has_blocked_thread(timeout->target)))
			stall = now - timeout->last_look;
		timeout->last_look = now;
	}
	stall = MIN(MAX(stall, 0), MOST_EXCUSED_MS - timeout->excused_ms);
	timeout->excused_ms += stall;
	timeout->deadline += stall;
	timeout->last_round = now;
	return now > timeout->deadline;
}
