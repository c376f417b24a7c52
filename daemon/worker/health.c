#include "worker/health.h"

#include <cuda.h>

#include "worker/calls.h"
#include "worker/rm_send.h"
#include "worker/session.h"

enum { NO_PRIORITY = INT32_MAX };

struct block {
	int least, greatest;
	CUcontext current;
};

#define AT(member) offsetof(struct block, member)

/*
 * Of the calls that return a context's sticky error, cuCtxGetStreamPriorityRange waits for no lock
 * and no work.
 */
static struct error *is_dead(const struct context *context, bool *ret)
{
	struct block block = { NO_PRIORITY };
	struct series series = { &block, sizeof block };
	TRY(CALL(&series, "cuCtxPushCurrent_v2", 0, context->handle));
	TRY(CALL(&series, "cuCtxGetCurrent", 1, AT(current)));
	/* After a push that has failed, a pop would take a context of the program's away. */
	if ((uintptr_t)block.current != context->handle)
		return NULL;
	struct error *err =
		CALL(&series, "cuCtxGetStreamPriorityRange", 1 | 1 << 1, AT(least), AT(greatest));
	*ret = block.least == NO_PRIORITY;
	return error_first(err, CALL(&series, "cuCtxPopCurrent_v2", 1, AT(current)));
}

/* No event is served meanwhile, so no context can be destroyed. */
struct error *health_ask(void)
{
	bool dead = false;
	for (size_t i = 0; i < session.context_count && !dead; i++) {
		TRY(is_dead(&session.contexts[i], &dead));
		if (dead && !session.status->faulted) {
			session.status->fault =
				(struct gpu_fault){ session_ordinal(session.contexts[i].device),
						    .cause = "an error has ended its context",
						    .page = rm_faulted_page() };
			session.status->faulted = true;
		}
	}
	session.dead = dead;
	return NULL;
}
