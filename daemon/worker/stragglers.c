/*
 * Under a debugger each launch makes a round trip to the driver's threads in the worker, and the
 * program's threads queue for that. Driver 580 completes a detach without emptying the queue. If
 * the worker then leaves the API amid a round trip, the launching thread uses freed memory.
 *
 * The queue cannot be seen, but its movement can. It is empty once the driver's threads here have
 * slept through a time in which every thread of the program that wanted a processor has had one.
 */
#include "worker/stragglers.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/procfs.h"

enum { QUIET_MS = 1, TIMEOUT_MS = 1000 };
#define LOOK_MS 0.25

/* A thread that has been seen runnable, and how long it had run by then. */
struct runner {
	pid_t tid;
	uint64_t run_ns;
};

struct runners {
	struct runner *items;
	size_t count;
};

static size_t list_runnable(pid_t pid, pid_t **ret)
{
	autofree char *folder = xasprintf("/proc/%d/task", pid);
	size_t all = proc_list(folder, ret), count = 0;
	for (size_t i = 0; i < all; i++)
		if (proc_thread_state(pid, (*ret)[i]) == 'R')
			(*ret)[count++] = (*ret)[i];
	return count;
}

/* Whether any thread of the worker but this one is awake, or has been since the last call. */
static bool driver_has_stirred(long *sleeps)
{
	autofree pid_t *threads = NULL;
	bool is_awake = list_runnable(getpid(), &threads) > 1;
	struct rusage all, own;
	getrusage(RUSAGE_SELF, &all);
	getrusage(RUSAGE_THREAD, &own);
	long before = *sleeps;
	*sleeps = all.ru_nvcsw - own.ru_nvcsw;
	return is_awake || *sleeps != before;
}

/* Where the kernel does not tell a thread's time, it counts as having run. */
static bool has_run(const struct process *process, pid_t tid, struct runners *runners)
{
	autofree char *entry = xasprintf("task/%d/schedstat", tid);
	autofree char *times = proc_read(process->pid, entry);
	uint64_t run_ns = times ? strtoull(times, NULL, 10) : 0;
	if (!run_ns)
		return true;
	for (size_t i = 0; i < runners->count; i++)
		if (runners->items[i].tid == tid)
			return runners->items[i].run_ns != run_ns;
	*APPEND(runners->items, runners->count) = (struct runner){ tid, run_ns };
	return false;
}

static bool all_have_run(const struct process *process, struct runners *runners)
{
	autofree pid_t *threads = NULL;
	bool all = true;
	for (size_t i = list_runnable(process->pid, &threads); i--;)
		all &= has_run(process, threads[i], runners);
	return all;
}

void stragglers_await(const struct process *process, void (*serve_for)(double ms))
{
	struct runners runners = { 0 };
	long sleeps = -1;
	for (double start = now_ms(), quiet_since = start; now_ms() < start + TIMEOUT_MS;
	     serve_for(LOOK_MS)) {
		bool settled = all_have_run(process, &runners);
		if (driver_has_stirred(&sleeps)) {
			quiet_since = now_ms();
			runners.count = 0;
		} else if (settled && now_ms() >= quiet_since + QUIET_MS) {
			break;
		}
	}
	free(runners.items);
}
