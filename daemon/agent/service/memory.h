/* Reads and writes the program's data by copies, which need no module and wait for no kernel. */
#pragma once

#include "agent/service/context.h"
#include "agent/service/job.h"

/* CHANNEL_PEEK and CHANNEL_POKE. Fails with ERR_OUT_OF_RANGE where the GPU has no data. */
struct error *memory_access(const struct job *job, const struct context *context);
