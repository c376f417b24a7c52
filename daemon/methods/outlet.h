/* What a call can tell its client before the reply. */
#pragma once

enum outlet_state { OUTLET_OPEN, OUTLET_FULL, OUTLET_CLOSED };

/*
 * Sends lines from this thread's calls to their client ahead of the reply. send() frees the line.
 */
struct outlet {
	void (*send)(struct outlet *, char *line);
	/* Tells a call that could run for ever whether its client is still reading. */
	enum outlet_state (*state)(struct outlet *);
};

extern _Thread_local struct outlet *dispatch_outlet;
