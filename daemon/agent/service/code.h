/*
 * The program's code, which only a kernel in its context can read. ERR_NOT_LOADED asks for the
 * agent's kernel, and ERR_TIMEOUT says that the program's blocks have left no room for it.
 */
#pragma once

#include "agent/service/context.h"
#include "agent/service/job.h"

struct error *code_read(const struct job *job, struct context *context);

/* Fails with ERR_MISMATCH if a word is not as it was seen. */
struct error *code_write(const struct job *job);
