/* Where the daemon listens, and who may talk to it. */
#pragma once

#include <sys/un.h>

#include "base/error.h"

/*
 * Finds the socket's address: `chosen`, or the default if that is NULL. Creates the socket's
 * folder, and refuses a folder that belongs to another user.
 */
struct error *endpoint_find(const char *chosen, struct sockaddr_un *ret);

/* Whether the other end of the connection runs as this user. */
bool endpoint_peer_is_us(int socket);
