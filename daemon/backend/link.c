#include "backend/link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/child.h"

enum { RELEASE_WAIT_MS = 2000, KEPT_DATA = 1 << 20, HOLDS_PER_WORKER = 16 };

double link_timeout_ms = 45000;

static struct error *no_resources(void)
{
	return error_new(ERR_LIMIT,
			 "cannot set up a worker: %s; detach a target or raise cudalived's limits",
			 strerror(errno));
}

static struct error *start_worker(struct link *link)
{
	autofree char *program = NULL;
	int ends[2];
	TRY(own_file_find("cudalive-worker", &program));
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return no_resources();
	autoclose int theirs = ends[1];
	if (link->socket < 0) {
		link->socket = ends[0];
	} else {
		/* The descriptor's number stays the same, since other threads may be polling it. */
		dup3(ends[0], link->socket, O_CLOEXEC);
		close(ends[0]);
	}
	link->reply_owed = false;
	link->earlier_holds = link->status->holds;
	pid_t pid;
	const int fds[] = {
		-1, -1, STDERR_FILENO, [WIRE_SOCKET_FD] = theirs, [WIRE_MEMORY_FD] = link->memory
	};
	TRY(child_start((const char *[]){ program, NULL }, fds, ARRAY_SIZE(fds), &pid));
	link->pid = pid;
	return NULL;
}

struct error *link_open(struct link *link)
{
	*link = (struct link){ .socket = -1, .memory = memfd_create("cudalive-link", MFD_CLOEXEC) };
	if (link->memory < 0 || ftruncate(link->memory, WIRE_MEMORY_SIZE))
		return no_resources();
	void *memory =
		mmap(NULL, WIRE_MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, link->memory, 0);
	if (memory == MAP_FAILED)
		return no_resources();
	link->status = memory;
	link->data = (uint8_t *)memory + WIRE_DATA_OFFSET;
	return start_worker(link);
}

static void reap(struct link *link)
{
	double deadline = now_ms() + RELEASE_WAIT_MS;
	while (link->pid && link->status->held && now_ms() < deadline)
		if (child_wait(link->pid, 1, NULL))
			link->pid = 0;
	if (link->pid)
		child_abandon(link->pid);
	link->pid = 0;
}

struct error *link_restart(struct link *link)
{
	reap(link);
	return start_worker(link);
}

/*
 * At each hold, driver 580 leaves five descriptors in the worker, which close only when it exits.
 */
void link_dismiss_if_worn(struct link *link)
{
	uint32_t holds = link->status->holds - link->earlier_holds;
	if (link->reply_owed || holds < HOLDS_PER_WORKER)
		return;
	/*
	 * If each command arrives while the last one's hold is being released, the worker is never
	 * found idle.
	 */
	if (holds >= 2 * HOLDS_PER_WORKER)
		free(link_release(link));
	if (!link->status->held && !link->reply_owed)
		shutdown(link->socket, SHUT_RDWR);
}

bool link_is_down(const struct link *link)
{
	return poll(&(struct pollfd){ link->socket, POLLRDHUP, 0 }, 1, 0) > 0;
}

struct error *link_down_error(const struct link *link)
{
	if (link->status->target_gone)
		return error_new(ERR_EXITED, "the process has exited or started another program; "
					     "attach to a running one");
	if (link->status->held)
		return error_new(
			ERR_WORKER_LOST,
			"cudalive's worker died while it held the debugger, so the program's GPU "
			"work may "
			"hang; the driver offers no way back, so restart the program if it does");
	return error_new(ERR_DRIVER,
			 "cudalive's worker ended while the debugger was released; try again");
}

static struct error *receive(struct link *link, double timeout_ms, struct wire_reply *reply)
{
	reply->code = 0;
	link->reply_owed = !wait_readable(link->socket, timeout_ms);
	if (link->reply_owed)
		return error_new(ERR_TIMEOUT,
				 "the driver has not answered in %.1f s; cudalive lets go of the "
				 "program as soon as it does, so try again later",
				 timeout_ms / 1000);
	return recv(link->socket, reply, sizeof *reply, 0) == sizeof *reply ? NULL
									    : link_down_error(link);
}

struct error *link_settle(struct link *link)
{
	struct wire_reply stale;
	return link->reply_owed ? receive(link, link_timeout_ms, &stale) : NULL;
}

void link_send(struct link *link, struct wire_request request)
{
	request.version = WIRE_VERSION;
	/* A worker that has ended shows as such when its reply is awaited. */
	send(link->socket, &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/*
 * Passes a cancellation on to the worker, for as long as the worker may wait by design. Returns the
 * time taken.
 */
static double relay_cancellation(struct link *link, double wait_ms)
{
	double start = now_ms();
	while (!link->status->cancelled && now_ms() < start + wait_ms &&
	       !wait_readable(link->socket, CANCEL_POLL_MS))
		link->status->cancelled = cancel_requested();
	return now_ms() - start;
}

struct error *link_call(struct link *link, struct wire_request request, double extra_ms,
			struct wire_reply *reply)
{
	TRY(link_settle(link));
	link->status->cancelled = false;
	link_send(link, request);
	double spent_ms = relay_cancellation(link, extra_ms);
	TRY(receive(link, link_timeout_ms + MAX(extra_ms - spent_ms, 0), reply));
	return reply->code ? error_new(reply->code, "%.*s", WIRE_TEXT_SIZE, reply->message) : NULL;
}

struct error *link_claim(struct link *link, pid_t pid, uint64_t start_time)
{
	struct wire_reply reply;
	struct wire_request request = { .op = WIRE_OPEN, .pid = pid, .start_time = start_time };
	struct error *err = link_call(link, request, 0, &reply);
	if (err)
		shutdown(link->socket, SHUT_RDWR);
	return err;
}

struct error *link_release(struct link *link)
{
	struct wire_reply reply;
	if (!link->status->held)
		return NULL;
	struct error *err = link_call(link, (struct wire_request){ .op = WIRE_RELEASE }, 0, &reply);
	if (err && err->code == ERR_EXITED)
		free(TAKE(err));
	return err;
}

void link_trim(struct link *link)
{
	if (!link->reply_owed)
		fallocate(link->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, KEPT_DATA,
			  WIRE_MEMORY_SIZE - KEPT_DATA);
}

void link_close(struct link *link)
{
	close_indirect(&link->socket);
	reap(link);
	if (link->status)
		munmap(link->status, WIRE_MEMORY_SIZE);
	close_indirect(&link->memory);
}
