/*
 * cudalive-worker holds the debugger API for one target. If it dies while it holds the debugger,
 * the target can hang. So it parses nothing, survives the daemon, and ends only when it has let go
 * or the target is gone.
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "worker/claim.h"
#include "worker/guard.h"
#include "worker/hold.h"
#include "worker/requests.h"
#include "worker/session.h"

enum { TICK_MS = 100, RETRY_MS = 200, GONE_GRACE_MS = 1000, LOOKING_MS = 30000 };

static int termination;

/*
 * Blocks every signal. SIGTERM, SIGINT and SIGQUIT are read from a signalfd, and ask for a clean
 * exit.
 */
static int take_signals(void)
{
	sigset_t signals;
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGQUIT);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

static bool has_daemon(void)
{
	struct pollfd ends[] = { { WIRE_SOCKET_FD, POLLRDHUP, 0 }, { termination, POLLIN, 0 } };
	return poll(ends, ARRAY_SIZE(ends), 0) <= 0;
}

static bool request_is_wanted(void)
{
	return !session.status->cancelled && has_daemon();
}

static _Noreturn void leave_with_target(void)
{
	session.status->target_gone = true;
	session.status->held = false;
	_exit(0);
}

/*
 * Exits without the driver's exit handlers, which may block. Closing the driver's files may take as
 * long as a GPU stall, so the claim is abandoned first.
 */
static _Noreturn void leave(void)
{
	if (session.process.pid)
		claim_abandon(&session.process);
	_exit(0);
}

/* A driver call may wait for ever on a target that has gone, and for long after the daemon has. */
static void *watch_target(void *unused)
{
	struct pollfd ends[] = { { session.process.pidfd, POLLIN, 0 },
				 { WIRE_SOCKET_FD, POLLRDHUP, 0 } };
	(void)unused;
	while (process_alive(&session.process) && !ends[0].revents) {
		poll(ends, ARRAY_SIZE(ends), GONE_GRACE_MS);
		if (!ends[1].revents)
			continue;
		ends[1] = (struct pollfd){ .fd = -1 };
		session.is_abandoned = true;
		claim_abandon(&session.process);
	}
	session.status->target_gone = true;
	sleep_ms(GONE_GRACE_MS);
	leave_with_target();
}

static void resume_if_due(const struct deadlines *deadlines)
{
	if (session.suspended && !session.trapped && now_ms() >= deadlines->resume_at)
		free(session_resume());
}

static void serve_one(struct deadlines *deadlines)
{
	struct wire_request request = { 0 };
	struct wire_reply reply = { 0 };
	if (recv(WIRE_SOCKET_FD, &request, sizeof request, MSG_DONTWAIT) <= 0)
		return;
	struct job job = { &request, &reply, (uint8_t *)session.status + WIRE_DATA_OFFSET,
			   deadlines, request_is_wanted };
	autofree struct error *err = request_serve(&job);
	if (err && session.process.pid && !process_alive(&session.process)) {
		free(err);
		err = process_gone_error(&session.process);
	}
	if (err) {
		reply.code = err->code;
		snprintf(reply.message, sizeof reply.message, "%s", err->message);
	} else if (request.op == WIRE_OPEN) {
		pthread_t watcher;
		if (pthread_create(&watcher, NULL, watch_target, NULL) == 0)
			pthread_detach(watcher);
	}
	resume_if_due(deadlines);
	if (request.op != WIRE_END)
		send(WIRE_SOCKET_FD, &reply, sizeof reply, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/*
 * After a fault the debugger is released at once, unless the daemon is to look at the fault first.
 */
static void let_go_if_due(struct deadlines *deadlines, bool leaving)
{
	static double retry_at;
	static bool complained;
	bool useless = session.trapped || session.status->unsuspendable;
	bool is_wanted = session.is_catching && !session.status->unsuspendable &&
			 (!session.trapped || now_ms() < session.faulted_at + LOOKING_MS);
	bool is_over = (useless && (!deadlines->in_command || session.is_catching)) ||
		       now_ms() >= deadlines->release_at;
	bool due = leaving || !session.attached || (is_over && !is_wanted);
	if (!session.status->held || !due || now_ms() < retry_at)
		return;
	autofree struct error *err = session_release();
	if (err && err->code != ERR_EXITED && !complained && process_alive(&session.process))
		fprintf(stderr,
			"cudalive-worker: cannot release the debugger yet, and keeps trying: %s\n",
			err->message);
	complained = err;
	retry_at = err ? now_ms() + RETRY_MS : 0;
}

/* A fault shows only in a suspension, and until it is seen a held program waits. */
static void look_for_fault_if_due(struct deadlines *deadlines)
{
	if (!session.attached || session.stale || deadlines->in_command ||
	    now_ms() < deadlines->look_at)
		return;
	free(session_suspend());
	deadlines->look_at = now_ms() + FAULT_WATCH_MS;
}

int main(void)
{
	termination = take_signals();
	session.wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	session.status =
		mmap(NULL, WIRE_MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, WIRE_MEMORY_FD, 0);
	if (session.status == MAP_FAILED || termination < 0 || session.wakeup < 0) {
		fputs("cudalive-worker is started by cudalived; run cudaliv instead\n", stderr);
		return EXIT_USAGE;
	}

	struct deadlines deadlines = { 0 };
	for (;;) {
		bool leaving = !has_daemon();
		if (session.process.pid && !process_alive(&session.process))
			leave_with_target();
		guard_serve(&session.process);
		look_for_fault_if_due(&deadlines);
		let_go_if_due(&deadlines, leaving);
		if (leaving && !session.status->held)
			leave();
		resume_if_due(&deadlines);

		double wait = session.status->held ? TICK_MS : GONE_GRACE_MS;
		if (session.attached && deadlines.release_at > now_ms())
			wait = MIN(wait, deadlines.release_at - now_ms() + 1);
		if (session.suspended && deadlines.resume_at > now_ms())
			wait = MIN(wait, deadlines.resume_at - now_ms() + 1);
		struct pollfd ready[] = {
			{ leaving ? -1 : WIRE_SOCKET_FD, POLLIN, 0 },
			{ leaving ? -1 : termination, POLLIN, 0 },
			{ session.process.pid ? session.process.pidfd : -1, POLLIN, 0 },
			{ session.wakeup, POLLIN, 0 },
		};
		poll(ready, ARRAY_SIZE(ready), (int)MAX(wait, 0));
		if (ready[0].revents & POLLIN && has_daemon())
			serve_one(&deadlines);
		if (ready[3].revents)
			session_serve_events();
	}
}
