/* Emptying the instruction caches of a process's GPUs. */
#pragma once

#include "backend/backend.h"
#include "wire/wire.h"

struct live;

enum flush_method {
	FLUSH_CHEAPEST,
	FLUSH_SUSPEND,
	FLUSH_INVALIDATE,
	FLUSH_STRAIGHT,
	FLUSH_AGENT,
	/*
	 * Acts as FLUSH_AGENT, since straight-line code flushes unreliably in the program's
	 * context.
	 */
	FLUSH_AGENT_STRAIGHT,
};

/* Flushes the caches, outside a command. Replaces FLUSH_CHEAPEST by the method that was used. */
struct error *flush_caches(struct live *live, enum flush_method *method, double *elapsed_ms);

/*
 * Flushes if the worker restored code without a flush. Call it after a request that may hold
 * launches up. Returns that request's `err`, unless the flush fails.
 */
struct error *flush_if_owed(struct live *live, struct error *err);
