/* Where checked requests become calls of the patch engine. */
#pragma once

#include "proto/jsonrpc.h"

/* May block for as long as the call takes, so it never runs on the event loop. */
method_handler dispatch;

/* Where the calls on this thread send a line to their client ahead of the reply. Consumes it. */
struct outlet {
	void (*send)(struct outlet *, char *line);
};

extern _Thread_local struct outlet *dispatch_outlet;
