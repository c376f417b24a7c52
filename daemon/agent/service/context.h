/* What the agent has in each of the program's contexts. */
#pragma once

#include "agent/service/kernel.h"

/* Nothing here is freed while the context lives, since that would wait for the program's kernels.
 */
struct context {
	CUcontext handle;
	unsigned long long id;
	int sm_count, threads_per_sm;
	CUstream stream; /* waits for none of the program's, and goes before them */
	CUevent mark;
	struct mailbox *mailbox;
	struct bytes compiled;
	CUfunction kernel;
	struct kernel_request last;
};

/* Makes it the current one. Fails with ERR_FAULTED once an error has ended it. */
struct error *context_set_current(uint64_t handle);

/* Likewise, and gives it a stream and a mailbox at the first call. That waits for no work. */
struct error *context_enter(uint64_t handle, struct context **ret);

/* Whether the address lies in the mailbox of any context. */
bool context_owns(uint64_t address);

/* Whether the agent's stream has run dry in time. */
bool context_await(const struct context *context, double timeout_ms);

/* These two are CHANNEL_MARK and CHANNEL_PASSED. */
struct error *context_mark(const struct context *context, uint64_t capture_count, uint64_t *ret);
bool context_has_passed(const struct context *context);

/* These two are CHANNEL_COMPILE and CHANNEL_LOAD. */
struct error *context_compile(struct context *context, uint64_t *ret);
struct error *context_load(struct context *context);
