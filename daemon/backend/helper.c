#include "backend/helper.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "backend/link.h"
#include "base/child.h"

enum { EXIT_WAIT_MS = 2000 };

bool helper_running(const struct helper *helper)
{
	return helper->pid && !wait_readable(helper->socket, 0);
}

void helper_stop(struct helper *helper)
{
	if (!helper->pid)
		return;
	close(helper->socket);
	if (!child_wait(helper->pid, EXIT_WAIT_MS, NULL)) {
		kill(helper->pid, SIGKILL);
		child_abandon(helper->pid);
	}
	helper->pid = 0;
}

static struct error *start(struct helper *helper)
{
	autofree char *program = NULL;
	int ends[2];
	helper_stop(helper);
	TRY(own_file_find("cudalive-gpu", &program));
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_new(ERR_LIMIT, "cannot start %s: %s; raise cudalived's limits",
				 program, strerror(errno));
	const int fds[] = { -1, -1, STDERR_FILENO, [HELPER_SOCKET_FD] = ends[1] };
	pid_t pid = 0;
	struct error *err =
		child_start((const char *[]){ program, NULL }, fds, ARRAY_SIZE(fds), &pid);
	close(ends[1]);
	if (err)
		close(ends[0]);
	else
		*helper = (struct helper){ pid, ends[0] };
	return err;
}

struct error *helper_call(struct helper *helper, struct helper_request request,
			  struct helper_reply *reply)
{
	if (!helper_running(helper))
		TRY(start(helper));
	send(helper->socket, &request, sizeof request, MSG_NOSIGNAL);
	struct error *err = NULL;
	if (!wait_readable(helper->socket, link_timeout_ms))
		err = error_new(ERR_TIMEOUT,
				"cudalive's own kernel did not finish in time; try again");
	else if (recv(helper->socket, reply, sizeof *reply, 0) != sizeof *reply)
		err = error_new(ERR_DRIVER, "cudalive-gpu ended unexpectedly; try again");
	else if (reply->code)
		err = error_new(reply->code, "%.*s", WIRE_TEXT_SIZE, reply->text);
	if (err)
		helper_stop(helper);
	return err;
}
