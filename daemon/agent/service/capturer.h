/* Serves the requests about captures. The agent makes one capture at a time. */
#pragma once

#include "agent/service/context.h"
#include "agent/service/job.h"

/* These are CHANNEL_CAPTURE, CHANNEL_CAPTURED, CHANNEL_FETCH and CHANNEL_MAPPED. */
struct error *capturer_arm(const struct job *job);
void capturer_report(const struct job *job);
struct error *capturer_fetch(const struct job *job, const struct context *context);
void capturer_keep_mapped(const struct job *job, uint64_t *ret);

/* Frees the capture, at once or as soon as its copies have ended. */
void capturer_drop(void);

/* While this returns true, the agent's thread must call capturer_tend() periodically. */
bool capturer_is_running(void);
void capturer_tend(void);
