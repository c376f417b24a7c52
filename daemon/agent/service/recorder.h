/* The requests about recordings. One ends by itself, at its order's limits or with its daemon. */
#pragma once

#include "agent/service/job.h"

/* CHANNEL_RECORD and CHANNEL_RECORDED. */
struct error *recorder_start(const struct job *job);
void recorder_report(const struct job *job);

/* While one runs, the agent's thread owes recorder_tend() about once a millisecond. */
bool recorder_is_running(void);
void recorder_tend(void);

/* Before what CUPTI must not see. `reason` is a constant text. */
void recorder_interrupt(const char *reason);

/* Ends any recording, and frees what it has recorded. */
void recorder_drop(void);
