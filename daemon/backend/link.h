/* The daemon's end of the connection to a worker process. */
#pragma once

#include <sys/types.h>

#include "wire/wire.h"

struct link {
	_Atomic pid_t pid;
	int socket, memory;
	struct wire_status *status;
	uint8_t *data;
	bool reply_owed;	/* an earlier request outlasted its deadline */
	uint32_t earlier_holds; /* the holds of the workers before this one */
};

/* How long a request may take on top of the time that it is allowed to wait by design. */
extern double link_timeout_ms;

/* Starts a worker. Call link_close() whether or not this succeeds. */
struct error *link_open(struct link *link);

/* Replaces a worker that has ended. */
struct error *link_restart(struct link *link);

/* Ends a worker that has taken the debugger often, after which the link is down. */
void link_dismiss_if_worn(struct link *link);

/* Whether the connection to the worker has closed. Safe from any thread. */
bool link_is_down(const struct link *link);

/* Waits until the worker is free. Only then may link->data be filled. */
struct error *link_settle(struct link *link);

void link_send(struct link *link, struct wire_request request);

/*
 * Sends a request and waits for the reply. Fails with the worker's error, with ERR_TIMEOUT and
 * reply_owed set, or with link_down_error().
 */
struct error *link_call(struct link *link, struct wire_request request, double extra_ms,
			struct wire_reply *reply);

/*
 * Has the worker check the process, and claim it from other daemons. The worker exits if that
 * fails.
 */
struct error *link_claim(struct link *link, pid_t pid, uint64_t start_time);

/* Returns once the worker has left the debugger API. */
struct error *link_release(struct link *link);

/* The error that stands for a worker that has ended. */
struct error *link_down_error(const struct link *link);

/* Gives the pages of link->data back to the system. */
void link_trim(struct link *link);

/* The worker lets go of its target and ends, however long that takes. */
void link_close(struct link *link);
