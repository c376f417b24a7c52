/* Timing launches without CUPTI: a lap is a launch between two events. */
#pragma once

#include "agent/hooks/recording.h"

struct lap {
	struct recorded_launch launch; /* without its times */
	CUevent events[2];
	uint32_t origin; /* which of the contexts has them */
};

/* Starts as all zero. */
struct laps {
	struct lap *items;
	size_t count;
};

/*
 * Notes a launch of `kernel` for the function, which `config` shapes. True if it is to be timed by
 * the lap's events, in which case laps_add() is owed.
 */
bool lap_make(const struct function *function, CUfunction kernel, const CUlaunchConfig *config,
	      struct lap *ret);

/* Gives the lap up if there is no memory, and then returns false. */
bool laps_add(struct laps *laps, const struct lap *lap);

/* Waits for each to end, until then, and adds its times to the recording. */
void laps_read(const struct laps *laps, double until_ms);
void laps_free(struct laps *laps);

/* Around a launch outside any graph, for a thread that has entered the recording. */
bool lap_begin(const struct function *function, CUfunction kernel, const CUlaunchConfig *config,
	       struct lap *ret);
void lap_end(struct lap *lap, CUstream stream, bool is_launched);

/* For the agent's thread, once the graphs have given theirs up: reads and frees all that is left.
 */
void laps_finish(double until_ms);
