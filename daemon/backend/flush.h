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
	FLUSH_AGENT_STRAIGHT, /* the same: straight code is unreliable in the program's context */
};

/* Outside a command. Replaces FLUSH_CHEAPEST by the method that was used. */
struct error *flush_caches(struct live *live, enum flush_method *method, double *elapsed_ms);

/* After a request that may hold launches up. Gives its error `err`, unless the flush has failed. */
struct error *flush_if_owed(struct live *live, struct error *err);
