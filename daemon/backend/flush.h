/* Emptying the instruction caches of a process's GPUs. */
#pragma once

#include "backend/live.h"

enum flush_method {
	FLUSH_CHEAPEST,
	FLUSH_SUSPEND,
	FLUSH_INVALIDATE,
	FLUSH_STRAIGHT,
	FLUSH_AGENT,
	FLUSH_AGENT_STRAIGHT, /* the same: straight code evicts reliably only from another context
			       */
};

/* Outside a command, unless the helper does it. Replaces FLUSH_CHEAPEST by the method used. */
struct error *flush_caches(struct live *live, enum flush_method *method, double *elapsed_ms);
