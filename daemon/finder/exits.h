/*
 * Keeping a warp on the GPU until its stores have arrived. A bad store is noticed about a
 * microsecond late, and a warp that has exited by then leaves no trace of its block and threads.
 */
#pragma once

#include "finder/monitor.h"

/* Starts as all zero, apart from its first member. */
struct exit_guards {
	/* Each load and store is followed by such a wait too, which is slow but keeps the registers
	 * as the access has had them. */
	bool guards_accesses;
	struct launch_tally *seen; /* each kernel's address, with its module's serial */
	size_t seen_count;
};

/* Takes the lock, and guards the exits of the kernels that have been loaded since the last call. */
struct error *exit_guards_extend(struct exit_guards *guards, struct monitor *monitor);
void exit_guards_free(struct exit_guards *guards);
