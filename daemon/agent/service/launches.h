/* The requests about the program's launches: their hooks, counts, samples and arrivals. */
#pragma once

#include "agent/hooks/functions.h"
#include "agent/service/job.h"

/* The two steps of CHANNEL_HOOK. launches_prepare() does nothing once it has succeeded. */
struct error *launches_prepare(const struct job *job);
struct error *launches_hook(uint64_t *ret);

/* Fails unless every hook is in place. */
struct error *launches_check_hooks(void);

void launches_count(const struct job *job, uint64_t *ret);
struct error *launches_await(const struct job *job);

/* Finds the record of a function by its handle, which the daemon has just listed. */
struct error *launches_find(uint64_t handle, struct function **ret);
struct error *launches_sample(const struct job *job, uint64_t *ret);
