/* The clients' connections. All of this runs on the event loop. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

/* Takes over the descriptor of a client that has connected. */
void connections_accept(struct event_base *loop, int fd);

size_t connections_count(void);

/* Stops starting new calls. Returns true once no call is running. */
bool connections_drain(void);

/* Sends what can be sent at once, and closes every connection. No call may be running. */
void connections_close_all(void);
