/*
 * Keeping a warp on the GPU until its stores have arrived. A bad store is noticed about a
 * microsecond late, and a warp that has exited by then leaves no trace of its block and threads.
 */
#pragma once

#include "finder/monitor.h"

/* The caller sets `guards_accesses`, and zeroes the rest. */
struct exit_guards {
	/*
	 * Whether each load and store is also followed by such a wait. That is slow, but keeps the
	 * registers as they were at the access.
	 */
	bool guards_accesses;
	struct launch_tally *seen; /* each kernel's address, with its module's serial */
	size_t seen_count;
};

/* Takes the lock, and guards the exits of the kernels that have been loaded since the last call. */
struct error *exit_guards_extend(struct exit_guards *guards, struct monitor *monitor);
void exit_guards_free(struct exit_guards *guards);
