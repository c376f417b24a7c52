/* NVIDIA's tracing library, which the agent borrows for a recording. */
#pragma once

#include "agent/hooks/recording.h"

/* Fails if there is none, or if another tool has the driver's callback. */
struct error *cupti_find(const struct recording_order *order);

/* These two need a moment in which no kernel runs or is being launched. */
struct error *cupti_start(void);

/*
 * Adds its records to the recording. With `is_quiet` it also frees all that it has, unless the
 * program's own profiler has started meanwhile. False if it has not.
 */
bool cupti_stop(bool is_quiet);
