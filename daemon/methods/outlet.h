/* What a call can tell its client before the reply. */
#pragma once

enum outlet_state { OUTLET_OPEN, OUTLET_FULL, OUTLET_CLOSED };

/* Where the calls on this thread send a line to their client ahead of the reply. Consumes it. */
struct outlet {
	void (*send)(struct outlet *, char *line);
	/* For a call that could go on for ever. */
	enum outlet_state (*state)(struct outlet *);
};

extern _Thread_local struct outlet *dispatch_outlet;
