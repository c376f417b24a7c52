/* Owning the socket's path. */
#pragma once

#include <sys/stat.h>

#include "proto/endpoint.h"

struct listener {
	struct sockaddr_un address;
	int socket, lock;
	struct stat file; /* the socket's */
};

/* Gives ERR_BUSY when another daemon has the path. Replaces a stale socket. */
struct error *listener_open(struct listener *listener, const char *chosen_path);

/* False once the socket's file has been removed, as by a cleaner of /tmp. */
bool listener_is_reachable(const struct listener *listener);

/* Listens anew on the old one's path, and takes its lock over. Fails if another daemon has come. */
struct error *listener_renew(const struct listener *old, struct listener *ret);

/* Leaves the lock to the end of the process, so that a successor waits for our detaches. */
void listener_close(struct listener *listener);
