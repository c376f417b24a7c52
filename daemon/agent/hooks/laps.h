/* Timing launches without CUPTI: a lap is a launch between two events. */
#pragma once

#include "agent/hooks/recording.h"

struct lap {
	struct recorded_launch launch; /* without its times */
	CUevent events[2];
	uint32_t origin; /* the index of the events' context in `origins` */
};

/* A list of laps. Initialise it to zero. */
struct laps {
	struct lap *items;
	size_t count;
};

/*
 * Notes a launch of `kernel` for the function, with the dimensions in `config`. Returns true if the
 * lap's events are to time the launch. The caller must then call laps_add().
 */
bool lap_make(const struct function *function, CUfunction kernel, const CUlaunchConfig *config,
	      struct lap *ret);

/* Appends the lap. If out of memory, frees the lap and returns false. */
bool laps_add(struct laps *laps, const struct lap *lap);

/* Waits for each lap to end, until `until_ms` at most, and adds its times to the recording. */
void laps_read(const struct laps *laps, double until_ms);
void laps_free(struct laps *laps);

/* Call these two around a launch outside any graph, after recording_enter(). */
bool lap_begin(const struct function *function, CUfunction kernel, const CUlaunchConfig *config,
	       struct lap *ret);
void lap_end(struct lap *lap, CUstream stream, bool is_launched);

/* For the agent's thread, after graphs_stop_timing(): reads and frees the remaining laps. */
void laps_finish(double until_ms);
