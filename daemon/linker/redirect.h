/* Making a job whose kernel is loaded as a module of its own, and gets the old one's launches. */
#pragma once

#include "linker/attempt.h"

/*
 * Fills the attempt's job in. ERR_NO_FAST_ROUTE says why that cannot be done, and leaves it to an
 * entry jump.
 */
struct error *attempt_redirect(struct attempt *attempt, struct build *build,
			       struct variant variant);

/* Within a command: has the backend load the job's kernel. New variables lie from `base` on. */
struct error *redirect_stage(struct project *project, struct job *job, uint64_t base);
