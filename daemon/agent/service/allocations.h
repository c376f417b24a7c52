/* The program's allocations. The driver lists none, but tells of any address which one has it. */
#pragma once

#include "agent/service/job.h"

/* CHANNEL_NEAREST. It needs no context, so a GPU that a fault has halted does not hold it up. */
void allocations_find_nearest(const struct job *job, uint64_t *ret);
