/*
 * Finds the program's allocations. The driver cannot list them, but tells which one holds an
 * address.
 */
#pragma once

#include "agent/service/job.h"

/* Serves CHANNEL_NEAREST. It needs no context, so it works on a GPU that a fault has halted. */
void allocations_find_nearest(const struct job *job, uint64_t *ret);
