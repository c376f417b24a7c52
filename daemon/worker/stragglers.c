/*
 * Under a debugger each launch makes a round trip to the driver's threads in the worker, and the
 * program's threads queue for that. Driver 580 completes a detach without emptying the queue. If
 * the worker then leaves the API amid a round trip, the launching thread uses freed memory.
 *
 * The queue cannot be seen, but its movement can. The queue is empty once the driver's threads in
 * the worker have slept through a round, in which every thread of the program that wanted a
 * processor has had one. Where threads have to wait for processors, the quiet must last several
 * times as long as those waits.
 */
#include "worker/stragglers.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/procfs.h"
#include "worker/timeout.h"

enum { QUIET_MS = 1, TIMEOUT_MS = 5000 };
/* Four threads wake in turn between two messages, and each may lose its processor once. */
enum { WAITS_PER_TRIP = 8 };
#define LOOK_MS 0.25

/* How long a thread had run, and had waited for a processor, when it was seen runnable. */
struct runner {
	pid_t tid;
	uint64_t run_ns, wait_ns;
};

struct round {
	struct runner *runners;
	size_t count;
	uint64_t longest_wait_ns; /* in any round */
};

/* Whether any thread of the worker but this one is at work, or has been since the last call. */
static bool driver_has_stirred(long *sleeps)
{
	autofree pid_t *threads = NULL;
	bool is_busy =
		proc_runnable_threads(getpid(), &threads) > 1 || proc_has_blocked_thread(getpid());
	struct rusage all, own;
	getrusage(RUSAGE_SELF, &all);
	getrusage(RUSAGE_THREAD, &own);
	long before = *sleeps;
	*sleeps = all.ru_nvcsw - own.ru_nvcsw;
	return is_busy || *sleeps != before;
}

/* Reads the thread's schedstat. The times are 0 if Linux does not keep them. */
static struct runner read_times(const struct process *process, pid_t tid)
{
	autofree char *entry = xasprintf("task/%d/schedstat", tid);
	autofree char *times = proc_read(process->pid, entry);
	struct runner runner = { tid };
	if (times) {
		char *rest;
		runner.run_ns = strtoull(times, &rest, 10);
		runner.wait_ns = strtoull(rest, NULL, 10);
	}
	return runner;
}

static void enlist(const struct process *process, pid_t tid, struct round *round)
{
	for (size_t i = 0; i < round->count; i++)
		if (round->runners[i].tid == tid)
			return;
	*APPEND(round->runners, round->count) = read_times(process, tid);
}

/*
 * Whether each thread of the round has had a processor. A thread that has just been woken joins the
 * round.
 */
static bool round_is_over(const struct process *process, struct round *round)
{
	bool over = true;
	for (struct runner *then = round->runners; then < round->runners + round->count; then++) {
		struct runner now = read_times(process, then->tid);
		over &= !now.run_ns || now.run_ns != then->run_ns;
		if (now.wait_ns > then->wait_ns + round->longest_wait_ns)
			round->longest_wait_ns = now.wait_ns - then->wait_ns;
	}
	size_t known = round->count;
	autofree pid_t *threads = NULL;
	for (size_t i = proc_runnable_threads(process->pid, &threads); i--;)
		enlist(process, threads[i], round);
	return over && round->count == known;
}

void stragglers_await(const struct process *process, void (*serve_for)(double ms))
{
	struct round round = { 0 };
	long sleeps = -1;
	struct timeout timeout = timeout_for(0, TIMEOUT_MS);
	for (double quiet_since = now_ms(); !timeout_is_over(&timeout); serve_for(LOOK_MS)) {
		bool over = round_is_over(process, &round);
		double needed = QUIET_MS + WAITS_PER_TRIP * (double)round.longest_wait_ns / 1e6;
		if (driver_has_stirred(&sleeps)) {
			quiet_since = now_ms();
			round.count = 0;
		} else if (over && now_ms() >= quiet_since + needed) {
			break;
		} else if (over && now_ms() >= quiet_since + QUIET_MS) {
			round.count = 0;
		}
	}
	free(round.runners);
}
