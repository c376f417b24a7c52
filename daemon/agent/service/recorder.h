/*
 * Serves the requests about recordings. A recording ends by itself at the limits in its
 * recording_order, or when its daemon leaves.
 */
#pragma once

#include "agent/service/job.h"

/* CHANNEL_RECORD and CHANNEL_RECORDED. */
struct error *recorder_start(const struct job *job);
void recorder_report(const struct job *job);

/* While a recording runs, the agent's thread must call recorder_tend() about once a millisecond. */
bool recorder_is_running(void);
void recorder_tend(void);

/* Ends a CUPTI recording before work that CUPTI must not see. `reason` is a string constant. */
void recorder_interrupt(const char *reason);

/* Ends any recording, and frees what it has recorded. */
void recorder_drop(void);
