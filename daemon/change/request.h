/*
 * A request that changes a target. It resolves names under the lock, builds without it, and takes
 * it again to check and commit. An attempt that another request has overtaken starts again.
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
	/* How it was served up to the last release of the lock. */
	bool used_debugger;
	char *declined;
};

/* Takes a locked target over. */
struct request request_open(struct target *target);

/* Ends any command, and unlocks the target. Accepts a request that is all zero. */
void request_close(struct request *request);

/* How a process has been served so far. It lasts until the request is closed. */
struct live_report request_report(struct request *request);
