/* Owning the socket's path. */
#pragma once

#include "proto/endpoint.h"

struct listener {
	struct sockaddr_un address;
	int socket, lock;
};

/* Gives ERR_BUSY when another daemon has the path. Replaces a stale socket. */
struct error *listener_open(struct listener *listener, const char *chosen_path);

/* Leaves the lock to the end of the process, so that a successor waits for our detaches. */
void listener_close(struct listener *listener);
