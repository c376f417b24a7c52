#include "server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUCCESSION_MS = 10000 };

static bool answers(const struct sockaddr_un *address)
{
	autoclose int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	return connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 ||
	       errno == EAGAIN;
}

static struct error *failed(const char *path)
{
	return error_new(ERR_FILE, "cannot listen on %s: %s; set CUDALIVE_SOCKET to another path",
			 path, strerror(errno));
}

static struct error *taken(const char *path)
{
	return error_new(ERR_BUSY,
			 "a daemon listens on %s already; use it, or end it with cudaliv shutdown",
			 path);
}

static struct error *lock_path(struct listener *listener)
{
	const char *path = listener->address.sun_path;
	autofree char *lock = xasprintf("%s.lock", path);
	listener->lock = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (listener->lock < 0)
		return failed(lock);
	/* A holder that does not answer is about to, or is on its way out. */
	for (double deadline = now_ms() + SUCCESSION_MS; flock(listener->lock, LOCK_EX | LOCK_NB);
	     sleep_ms(5))
		if (answers(&listener->address) || now_ms() > deadline)
			return taken(path);
	return NULL;
}

struct error *listener_open(struct listener *listener, const char *chosen_path)
{
	const char *path = listener->address.sun_path;
	struct stat old;
	TRY(endpoint_find(chosen_path, &listener->address));
	TRY(lock_path(listener));
	if (lstat(path, &old) == 0 && !S_ISSOCK(old.st_mode))
		return error_new(
			ERR_FILE,
			"%s exists and is not a socket; set CUDALIVE_SOCKET to another path", path);
	if (answers(&listener->address))
		return taken(path);
	unlink(path);
	listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	mode_t mask = umask(0177);
	int unbound = bind(listener->socket, (struct sockaddr *)&listener->address,
			   sizeof listener->address);
	umask(mask);
	return unbound || listen(listener->socket, SOMAXCONN) ? failed(path) : NULL;
}

void listener_close(struct listener *listener)
{
	if (listener->socket < 0)
		return;
	unlink(listener->address.sun_path);
	close(listener->socket);
	listener->socket = -1;
}
