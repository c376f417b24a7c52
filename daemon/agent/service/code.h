/*
 * Reads and writes the program's code, which only a kernel in its context can reach. ERR_NOT_LOADED
 * means that the agent's kernel must be loaded first, and ERR_TIMEOUT that the program's blocks
 * have left no room for that kernel.
 */
#pragma once

#include "agent/service/context.h"
#include "agent/service/job.h"

struct error *code_read(const struct job *job, struct context *context);

/* Fails with ERR_MISMATCH if an instruction word differs from its `seen` value. */
struct error *code_write(const struct job *job);
