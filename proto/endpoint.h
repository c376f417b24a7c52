/* Where the daemon listens, and who may talk to it. */
#pragma once

#include <sys/un.h>

#include "base/error.h"

/* `chosen` if it is not NULL, else the default. Makes the folder, and refuses another user's. */
struct error *endpoint_find(const char *chosen, struct sockaddr_un *ret);

/* Whether the other end of the connection runs as this user. */
bool endpoint_peer_is_us(int socket);
