/* From the stamps that probes have left to the times of launches. */
#pragma once

#include "prober/stamps.h"
#include "timer/statistics.h"

/* A stretch in which the debugger left the GPU alone. A reading of the log ends it. */
struct calm {
	double length_ms;
	uint64_t last_stamp; /* stamp_log_read() sets that of the latest */
};

/* Since the log began. */
struct calms {
	struct calm *items;
	size_t count;
};

/*
 * Adds the microseconds of the launches that have ended, in the order of their starts, until
 * `times` has `most`. Only `count` pairs of the log have been read. If there are calms, launches
 * outside them are passed over. Returns how many launches could not be timed.
 */
size_t stamp_log_read(const struct stamps *stamps, size_t count, struct calms *calms, size_t most,
		      struct sample *times);
