/* The claim is a flock() on /proc/PID/mem: exclusive, or shared once the claim is abandoned. */
#include "worker/claim.h"

#include <sys/file.h>

enum { MOMENT_MS = 2000, POLL_MS = 2 };

static bool is_abandoned(const struct process *process)
{
	bool is_shared = !flock(process->memory, LOCK_SH | LOCK_NB);
	flock(process->memory, LOCK_UN);
	return is_shared;
}

struct error *claim_take(const struct process *process, double patience_ms)
{
	for (double start = now_ms(); flock(process->memory, LOCK_EX | LOCK_NB);
	     sleep_ms(POLL_MS)) {
		double waited_ms = now_ms() - start;
		if (waited_ms >= MIN(patience_ms, MOMENT_MS) && !is_abandoned(process))
			return error_new(ERR_OTHER_DEBUGGER,
					 "another cudalived is attached to process %d; detach it "
					 "there first",
					 process->pid);
		if (waited_ms >= patience_ms)
			return error_new(
				ERR_OTHER_DEBUGGER,
				"the worker of an earlier cudalived is still letting go of "
				"process %d; try again later",
				process->pid);
	}
	return NULL;
}

void claim_abandon(const struct process *process)
{
	flock(process->memory, LOCK_SH | LOCK_NB);
}
