/* Computes the times of launches from the time stamps that probes have logged. */
#pragma once

#include "prober/stamps.h"
#include "timer/statistics.h"

/* A period in which the debugger did not pause the GPU. Reading the log ends the period. */
struct calm {
	double length_ms;
	uint64_t last_stamp; /* stamp_log_read() sets this for the latest period */
};

/* The calm periods since the log was cleared. */
struct calms {
	struct calm *items;
	size_t count;
};

/*
 * Adds the microseconds of the launches that have ended, in the order of their starts, until
 * `times` has `most`. Only `count` pairs of the log have been read. If `calms` is not empty,
 * launches outside its periods are skipped. Returns how many launches could not be timed.
 */
size_t stamp_log_read(const struct stamps *stamps, size_t count, struct calms *calms, size_t most,
		      struct sample *times);
