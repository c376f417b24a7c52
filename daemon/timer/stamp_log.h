/* From the stamps that probes have left to the times of launches. */
#pragma once

#include "prober/stamps.h"
#include "timer/statistics.h"

/*
 * Adds the microseconds of the launches that have ended, in the order of their starts, until
 * `times` has `most`. Only `count` pairs of the log have been read. Returns how many launches could
 * not be timed.
 */
size_t stamp_log_read(const struct stamps *stamps, size_t count, size_t most, struct sample *times);
