/*
 * Makes a redirect: the new kernel is loaded as a module of its own, and gets the old kernel's
 * launches.
 */
#pragma once

#include "linker/attempt.h"

/*
 * Fills in the attempt's job. ERR_NO_FAST_ROUTE says why a redirect is impossible, and lets the
 * caller try an entry jump.
 */
struct error *attempt_redirect(struct attempt *attempt, struct build *build,
			       struct variant variant);

/* Within a command: has the backend load the job's kernel. New variables lie from `base` on. */
struct error *redirect_stage(struct project *project, struct job *job, uint64_t base);
