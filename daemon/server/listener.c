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

static bool names(const char *path, const struct stat *file)
{
	struct stat now;
	return lstat(path, &now) == 0 && now.st_dev == file->st_dev && now.st_ino == file->st_ino;
}

/* `held` is an earlier listener's lock, or -1. */
static struct error *lock_path(struct listener *listener, int held)
{
	const char *path = listener->address.sun_path;
	autofree char *lock = xasprintf("%s.lock", path);
	struct stat file;
	bool renewing = held >= 0;
	listener->lock = renewing && fstat(held, &file) == 0 && names(lock, &file)
				 ? fcntl(held, F_DUPFD_CLOEXEC, 0)
				 : open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (listener->lock < 0)
		return failed(lock);
	/* A daemon that holds the lock but does not answer is either starting or exiting. */
	for (double deadline = now_ms() + SUCCESSION_MS; flock(listener->lock, LOCK_EX | LOCK_NB);
	     sleep_ms(5))
		if (renewing || answers(&listener->address) || now_ms() > deadline)
			return taken(path);
	return NULL;
}

static struct error *listen_at(struct listener *listener, const char *chosen_path, int held)
{
	*listener = (struct listener){ .socket = -1, .lock = -1 };
	const char *path = listener->address.sun_path;
	struct stat old;
	TRY(endpoint_find(chosen_path, &listener->address));
	TRY(lock_path(listener, held));
	if (lstat(path, &old) == 0 && !S_ISSOCK(old.st_mode))
		return error_new(
			ERR_FILE,
			"%s exists and is not a socket; set CUDALIVE_SOCKET to another path", path);
	if (answers(&listener->address))
		return taken(path);
	unlink(path);
	listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	/* Nobody can connect before listen(). */
	if (bind(listener->socket, (struct sockaddr *)&listener->address,
		 sizeof listener->address) ||
	    chmod(path, 0600) || listen(listener->socket, SOMAXCONN) ||
	    lstat(path, &listener->file))
		return failed(path);
	return NULL;
}

struct error *listener_open(struct listener *listener, const char *chosen_path)
{
	return listen_at(listener, chosen_path, -1);
}

bool listener_is_reachable(const struct listener *listener)
{
	return names(listener->address.sun_path, &listener->file);
}

struct error *listener_renew(const struct listener *old, struct listener *ret)
{
	struct error *err = listen_at(ret, old->address.sun_path, old->lock);
	if (err)
		listener_close(ret);
	close_indirect(err ? &ret->lock : &old->lock);
	return err;
}

void listener_close(struct listener *listener)
{
	if (listener->socket < 0)
		return;
	if (listener_is_reachable(listener))
		unlink(listener->address.sun_path);
	close(listener->socket);
	listener->socket = -1;
}
