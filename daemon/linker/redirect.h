/* Making a job whose kernel is loaded as a module of its own, and gets the old one's launches. */
#pragma once

#include "linker/attempt.h"

struct redirect {
	struct payload
		image; /* the cubin; its fixups count from the project's payload for its GPU */
	char *name;    /* of the kernel in it */
	struct shape shape;
	struct rule_request request; /* redirect_stage() completes it */
};

void redirect_destroy(struct redirect *redirect);

/* For a subject that is a kernel: the shape that the request or a comment gives its new code. */
struct error *redirect_read_shape(struct project *project, const struct subject *subject,
				  struct build *build, const struct product *product,
				  const char *from, const struct shape_text *given,
				  struct shape_text *text, struct shape *ret);

/*
 * Fills the attempt's job in. ERR_NO_FAST_ROUTE says why that cannot be done, and leaves it to an
 * entry jump.
 */
struct error *attempt_redirect(struct attempt *attempt, struct build *build,
			       struct variant variant);

/* Within a command: has the backend load the job's kernel. New variables lie from `base` on. */
struct error *redirect_stage(struct project *project, struct job *job, uint64_t base);
