/* Where checked requests become calls of the patch engine. */
#pragma once

#include "proto/jsonrpc.h"

/* May block for as long as the call takes, so it never runs on the event loop. */
method_handler dispatch;

/*
 * Whether the daemon's end would do harm now: a running call would leave temporary patches behind,
 * or has a file whose unsaved patches cannot be written out meanwhile.
 */
bool dispatch_must_finish(void);

enum outlet_state { OUTLET_OPEN, OUTLET_FULL, OUTLET_CLOSED };

/* Where the calls on this thread send a line to their client ahead of the reply. Consumes it. */
struct outlet {
	void (*send)(struct outlet *, char *line);
	/* For a call that could go on for ever. */
	enum outlet_state (*state)(struct outlet *);
};

extern _Thread_local struct outlet *dispatch_outlet;
