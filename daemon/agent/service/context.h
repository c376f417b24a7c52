/* The agent's resources in each of the program's contexts. */
#pragma once

#include "agent/service/kernel.h"

/* Nothing here is freed while the context lives, since that would wait for the program's kernels.
 */
struct context {
	CUcontext handle;
	unsigned long long id;
	int sm_count, threads_per_sm;
	CUstream stream; /* waits for no stream of the program, and has the highest priority */
	CUevent mark;
	struct mailbox *mailbox;
	struct bytes compiled;
	CUfunction kernel;
	struct kernel_request last;
};

/* Makes the context current. Fails with ERR_FAULTED if the context has a sticky error. */
struct error *context_set_current(uint64_t handle);

/*
 * Like context_set_current(), and creates the stream and the mailbox at the first call. It waits
 * for no queued work.
 */
struct error *context_enter(uint64_t handle, struct context **ret);

/* Whether the address lies in the mailbox of any context. */
bool context_owns(uint64_t address);

/* Waits for the agent's stream to become idle. Returns false on a timeout or an error. */
bool context_await(const struct context *context, double timeout_ms);

/* These two are CHANNEL_MARK and CHANNEL_PASSED. */
struct error *context_mark(const struct context *context, uint64_t capture_count, uint64_t *ret);
bool context_has_passed(const struct context *context);

/* These two are CHANNEL_COMPILE and CHANNEL_LOAD. */
struct error *context_compile(struct context *context, uint64_t *ret);
struct error *context_load(struct context *context);
