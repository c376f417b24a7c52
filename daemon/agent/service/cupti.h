/* CUPTI, NVIDIA's tracing library, which the agent uses for the length of a recording. */
#pragma once

#include "agent/hooks/recording.h"

/* Loads CUPTI. Fails if it is missing, or if another tool has the driver's callback. */
struct error *cupti_find(const struct recording_order *order);

/* Call cupti_start() and cupti_stop() while no kernel runs or is being launched. */
struct error *cupti_start(void);

/*
 * Adds CUPTI's records to the recording. With `is_quiet` it also finalizes CUPTI, unless the
 * program's own profiler has started meanwhile. Returns false if the agent still holds CUPTI.
 */
bool cupti_stop(bool is_quiet);
