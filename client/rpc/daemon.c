#include "client/rpc/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "client/print/print.h"
#include "client/rpc/interrupt.h"
#include "config.h"
#include "proto/endpoint.h"
#include "proto/jsonrpc.h"

enum { START_TIMEOUT_MS = 15000, LONGEST_LOG = 1 << 20 };
#define IDLE_EXIT_S "600"

static FILE *replies;

static int connect_to(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connect(fd, (const struct sockaddr *)address, sizeof *address) == 0)
		return fd;
	int failure = errno;
	close(fd);
	errno = failure;
	return -1;
}

static struct error *start_failed(const char *log, off_t from)
{
	CLEANUP(bytes_free) struct bytes text = { 0 };
	free(file_read(log, SIZE_MAX, &text));
	const char *said = text.size > (size_t)from ? trim((char *)text.data + from)
						    : "it gave no reason; run cudalived to see";
	return error_new(ERR_NO_DAEMON, "cudalived did not start: %s", said);
}

static struct error *start_daemon(const struct sockaddr_un *address, int *ret)
{
	autofree char *program = NULL;
	autofree char *folder = folder_of_state();
	autofree char *log = xasprintf("%s/cudalived.log", folder);
	TRY(own_file_find("cudalived", &program));
	TRY(folder_make_private(folder));
	autoclose int log_fd =
		open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
	off_t log_start = lseek(log_fd, 0, SEEK_END);
	if (log_start > LONGEST_LOG && ftruncate(log_fd, 0) == 0)
		log_start = 0;
	pid_t pid;
	const char *argv[] = { program,	      "--socket",  address->sun_path,
			       "--idle-exit", IDLE_EXIT_S, NULL };
	TRY(child_start(argv, (int[]){ -1, -1, log_fd }, 3, &pid));
	for (double deadline = now_ms() + START_TIMEOUT_MS;;) {
		/*
		 * A daemon that loses the race for the socket exits only once the winner answers.
		 */
		bool ended = child_wait(pid, 1, NULL);
		if ((*ret = connect_to(address)) >= 0)
			return NULL;
		if (ended || now_ms() > deadline)
			return start_failed(log, log_start);
	}
}

static struct error *open_connection(const struct invocation *invocation)
{
	struct sockaddr_un address;
	TRY(endpoint_find(invocation->socket, &address));
	int fd = connect_to(&address);
	bool absent = fd < 0 && (errno == ENOENT || errno == ECONNREFUSED);
	if (absent && invocation->no_start)
		return error_new(ERR_NO_DAEMON,
				 "no daemon listens on %s; cudaliv attach starts one",
				 address.sun_path);
	if (absent)
		TRY(start_daemon(&address, &fd));
	if (fd < 0)
		return error_new(
			ERR_NO_DAEMON,
			"cannot connect to %s: %s; set CUDALIVE_SOCKET to a path of your own",
			address.sun_path, strerror(errno));
	replies = fdopen(fd, "r");
	if (!endpoint_peer_is_us(fd))
		return error_new(
			ERR_NO_DAEMON,
			"another user listens on %s; set CUDALIVE_SOCKET to a path of your own",
			address.sun_path);
	return NULL;
}

/* Gives the reply, or NULL if the daemon has closed the connection. */
static char *exchange(const struct invocation *invocation, const char *request)
{
	/* A daemon that refuses the connection may have answered and closed it already. */
	size_t size = strlen(request);
	for (ssize_t sent = 0, now; (size_t)sent < size; sent += now)
		if ((now = send(fileno(replies), request + sent, size - (size_t)sent,
				MSG_NOSIGNAL)) < 0)
			break;
	interrupt_note_sent(fileno(replies));
	autofree char *line = NULL;
	for (size_t room = 0; getline(&line, &room, replies) > 0 && strchr(line, '\n');) {
		autojson json_t *notification = jsonrpc_read_notification(line);
		if (!notification)
			return TAKE(line);
		print_notification(notification, invocation->json);
	}
	return NULL;
}

/* Whether the daemon runs the very file that this client would start. */
static bool is_own_daemon(void)
{
	struct ucred peer = { 0 };
	autofree char *own = NULL;
	getsockopt(fileno(replies), SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
	autofree char *link = xasprintf("/proc/%d/exe", peer.pid);
	autofree char *running = realpath(link, NULL);
	free(own_file_find("cudalived", &own));
	return own && running && !strcmp(own, running);
}

static struct error *warn_of_other_release(const struct invocation *invocation)
{
	autojson json_t *params = json_pack("{sb}", "quick", true);
	autojson json_t *status = NULL;
	TRY(daemon_call(invocation, METHOD_status, params, &status));
	if (!strcmp(text_of(status, "version"), CUDALIVE_VERSION))
		return NULL;
	autojson json_t *warning = json_pack(
		"{s[o]}", "warnings",
		json_sprintf("cudaliv is release %s, but the running daemon is release %s; cudaliv "
			     "shutdown ends that daemon and leaves its patches in place",
			     CUDALIVE_VERSION, text_of(status, "version")));
	print_warnings(warning);
	return NULL;
}

struct error *daemon_call(const struct invocation *invocation, enum method_id method,
			  json_t *params, json_t **result)
{
	interrupt_heed();
	TRY(fields_check(methods[method].params, params, ""));
	if (field_find(methods[method].params, "progress"))
		json_object_set(params, "progress", json_true());
	if (!replies) {
		TRY(open_connection(invocation));
		if (method != METHOD_stop && !is_own_daemon())
			TRY(warn_of_other_release(invocation));
	}
	autofree char *request = jsonrpc_request(&methods[method], params);
	append_text(&request, "\n");
	/* Ctrl-C is the normal way to end a trace, and there is no outcome to report. */
	if (method != METHOD_trace)
		interrupt_begin();
	autofree char *reply = exchange(invocation, request);
	if (method != METHOD_trace)
		interrupt_end();
	if (reply)
		return jsonrpc_read_reply(reply, result);
	if (method == METHOD_poke)
		return error_new(ERR_STATE_UNKNOWN, "the daemon ended before it answered; attach "
						    "again, and cudaliv peek shows what is there");
	if (field_find(methods[method].params, "now") || method == METHOD_probe ||
	    method == METHOD_nan || method == METHOD_catch || method == METHOD_time ||
	    method == METHOD_compare || method == METHOD_group ||
	    (method == METHOD_try && json_is_true(json_object_get(params, "apply"))))
		return error_new(
			ERR_STATE_UNKNOWN,
			"the daemon ended before it answered, so all or none of the change is in "
			"place; attach again, and cudaliv patches tells which");
	return error_new(ERR_NO_DAEMON, "the daemon ended before it answered; try again");
}

void daemon_await_end(void)
{
	while (fgetc(replies) != EOF)
		;
}
