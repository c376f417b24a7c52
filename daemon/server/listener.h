/* The listening socket, and the lock file that gives one daemon its path. */
#pragma once

#include <sys/stat.h>

#include "proto/endpoint.h"

struct listener {
	struct sockaddr_un address;
	int socket, lock;
	struct stat file; /* identifies the socket's file */
};

/* Gives ERR_BUSY when another daemon has the path. Replaces a stale socket. */
struct error *listener_open(struct listener *listener, const char *chosen_path);

/* False once the socket's file has been removed, as by a cleaner of /tmp. */
bool listener_is_reachable(const struct listener *listener);

/*
 * Listens again on the old listener's path, and takes its lock over. Fails if another daemon has
 * taken the path.
 */
struct error *listener_renew(const struct listener *old, struct listener *ret);

/*
 * Closes the socket. The lock is kept until the process exits, so that the next daemon waits for
 * this one to detach.
 */
void listener_close(struct listener *listener);
