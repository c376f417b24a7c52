/*
 * The requests about rules. A rule is staged, filled with its cubin, prepared, tried, and then put
 * in force. Once it is idle again it is retired, and unloaded when nothing can name its kernel.
 */
#pragma once

#include "agent/service/job.h"

/* Serves CHANNEL_STAGE and the later requests about rules, in the current context. */
struct error *rules_serve(const struct job *job, uint64_t *ret);

struct error *rules_switch(const struct job *job);
void rules_report(const struct job *job, uint64_t *ret);

/* Puts the paused rules in force again. */
void rules_resume(void);
