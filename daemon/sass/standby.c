/*
 * A program stands by until its socket closes, as it does when the daemon ends, or until it has
 * been idle for too long.
 */
#include "sass/standby.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/child.h"
#include "sass/standby_wire.h"

/* How long a call waits for a program that another call is starting, before it starts its own. */
enum { START_PATIENCE_MS = 2000 };

static struct standby {
	char *key;
	int socket; /* -1 for a program that does not stand by */
} * standbys;
static size_t standby_count;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER,
		       start_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * Finds the entry for the key, and drops those of programs that have ended. The caller holds
 * table_lock.
 */
static const struct standby *find(const char *key)
{
	for (size_t i = standby_count; i--;) {
		if (standbys[i].socket < 0 || !wait_readable(standbys[i].socket, 0))
			continue;
		close(standbys[i].socket);
		free(standbys[i].key);
		standbys[i] = standbys[--standby_count];
	}
	for (size_t i = 0; i < standby_count; i++)
		if (strcmp(standbys[i].key, key) == 0)
			return &standbys[i];
	return NULL;
}

static int duplicate(int fd)
{
	return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/*
 * Returns the socket for the key in *socket, which the caller closes. Returns false if the program
 * has yet to be started.
 */
static bool look_up(const char *key, int *socket)
{
	pthread_mutex_lock(&table_lock);
	const struct standby *standby = find(key);
	if (standby)
		*socket = duplicate(standby->socket);
	pthread_mutex_unlock(&table_lock);
	return standby;
}

static void remember(const char *key, int socket)
{
	pthread_mutex_lock(&table_lock);
	if (!find(key))
		*APPEND(standbys, standby_count) =
			(struct standby){ xstrdup(key), duplicate(socket) };
	pthread_mutex_unlock(&table_lock);
}

/* Gives one end of a new connection, and the other in *theirs; or -1. */
static int connect_pair(int *theirs)
{
	int ends[2] = { -1, -1 };
	socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
	*theirs = ends[1];
	return ends[0];
}

/* Reads one byte without waiting. Returns -1 if the other side has sent none. */
static int take_byte(int socket)
{
	uint8_t byte;
	return recv(socket, &byte, 1, MSG_DONTWAIT) == 1 ? byte : -1;
}

/* Whether the child has ended. Does not reap it. */
static bool has_ended(pid_t pid)
{
	siginfo_t info = { 0 };
	return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

/*
 * Waits until the program reports that it stands by, or ends. A cancellation or a timeout is not
 * reported here, since it ends tool_await() too.
 */
static bool comes_to_stand_by(const char *program, pid_t pid, int socket, double started)
{
	autofree struct error *err = NULL;
	while (!err && !wait_readable(socket, CANCEL_POLL_MS) && !has_ended(pid))
		err = tool_check_patience(program, started);
	return take_byte(socket) >= 0;
}

static int open_library(void)
{
	autofree char *path = NULL;
	free(own_file_find("libcudalive-standby.so", &path));
	return path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

/*
 * Starts the program. Returns its socket if it stands by, or else its output for this input.
 * Returns neither if the library or the socket cannot be opened.
 */
static struct error *start(const char *key, const char *const argv[], const struct bytes *input,
			   int *socket, struct tool_output *ret)
{
	CLEANUP(tool_files_close) struct tool_files files;
	TRY(tool_files_open(*argv, input, &files));
	autoclose int library = open_library(), theirs = -1;
	autoclose int ours = connect_pair(&theirs);
	if (library < 0 || ours < 0)
		return NULL;
	/*
	 * Name the library by its descriptor, since LD_PRELOAD takes no path with a space or a
	 * colon.
	 */
	const char *others = env_value("LD_PRELOAD");
	autofree char *setting =
		xasprintf("LD_PRELOAD=/proc/self/fd/%d %s", STANDBY_LIBRARY, others ? others : "");
	int fds[] = { -1, files.out, files.err, files.in, theirs, library }, status = -1;
	double started = now_ms();
	pid_t pid;
	TRY(child_start_with(setting, argv, fds, ARRAY_SIZE(fds), &pid));
	close(take_fd(&theirs));
	if (comes_to_stand_by(*argv, pid, ours, started)) {
		child_abandon(pid);
		remember(key, *socket = take_fd(&ours));
		return NULL;
	}
	TRY(tool_await(*argv, pid, started, &status));
	if (status == 0)
		remember(key, -1);
	return tool_files_read(&files, status, ret);
}

static bool send_job(int socket, struct job_descriptors job)
{
	union job_control control;
	memset(&control, 0, sizeof control);
	control.header.cmsg_len = CMSG_LEN(sizeof job);
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control.header), &job, sizeof job);
	struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };
	return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

/*
 * Runs one job. Leaves *ret empty if the program or the job ended without sending an exit status.
 */
static struct error *run_job(const char *program, int socket, const struct bytes *input,
			     struct tool_output *ret)
{
	CLEANUP(tool_files_close) struct tool_files files;
	TRY(tool_files_open(program, input, &files));
	autoclose int theirs = -1, ours = connect_pair(&theirs);
	if (!send_job(socket, (struct job_descriptors){ files.out, files.err, files.in, theirs }))
		return NULL;
	close(take_fd(&theirs));
	for (double started = now_ms(); !wait_readable(ours, CANCEL_POLL_MS);)
		TRY(tool_check_patience(program, started));
	int status = take_byte(ours);
	return status < 0 ? NULL : tool_files_read(&files, W_EXITCODE(status, 0), ret);
}

static struct error *find_or_start(const char *key, const char *const argv[],
				   const struct bytes *input, int *socket, struct tool_output *ret)
{
	if (look_up(key, socket))
		return NULL;
	bool locked = cancel_lock(&start_lock, START_PATIENCE_MS);
	struct error *err = cancel_check();
	if (!err && !look_up(key, socket))
		err = start(key, argv, input, socket, ret);
	if (locked)
		pthread_mutex_unlock(&start_lock);
	return err;
}

struct error *standby_run(const char *key, const char *const argv[], const struct bytes *input,
			  const char *sentinel, struct tool_output *ret)
{
	autoclose int socket = -1;
	TRY(find_or_start(key, argv, input, &socket, ret));
	if (socket >= 0) {
		TRY(run_job(*argv, socket, input, ret));
		if (ret->succeeded && !strstr((char *)ret->out.data, sentinel))
			tool_output_free(ret);
	}
	return ret->out.data ? NULL : tool_run(argv, input, NULL, ret);
}
