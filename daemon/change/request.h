/*
 * A request that changes a target. It resolves names under the target's lock, builds without the
 * lock, and locks again to check and commit. An attempt starts again if another request has changed
 * what it relied on.
 */
#pragma once

#include "change/targets.h"
#include "engine/revert.h"
#include "sass/encoding_table.h"

enum { DEFAULT_TIMEOUT_MS = 5000 };

struct request {
	struct program_lock lock;
	struct target
		*target; /* without the lock, only its pid, start time and command may be read */
	struct change_options options;
	bool dry_run, force;
	const struct progress *progress; /* may be NULL */
	/* The route that served the request, up to the last release of the lock. */
	bool used_debugger;
	char *declined;
};

/* Opens a request, which takes over the lock of the target. */
struct request request_open(struct target *target);

/* Ends any command, and unlocks the target. Accepts a request that is all zero. */
void request_close(struct request *request);

/* Reports the route that has served the request so far. Valid until the request is closed. */
struct live_report request_report(struct request *request);
