/* Looking at a process's launches through the agent's hooks, which takes no debugger. */
#pragma once

#include "backend/live.h"

/*
 * How a caller spends the time between two polls. `wait` may end the caller's command, and release
 * its lock.
 */
struct idler {
	struct error *(*wait)(void *context, double duration_ms);
	void *context;
};

/* Within a command: whether hooks_await_launch() is worth calling. */
bool hooks_see_launches(const struct live *live);

/*
 * Waits for the kernel's next launch, as the program makes it. The caller frees *ret. *ret stays
 * NULL if only the debugger can find a launch: one may be running for ever, or bypass the hooks.
 * `idler` may be NULL.
 */
struct error *hooks_await_launch(struct live *live, const struct code_unit *kernel,
				 uint32_t timeout_ms, const struct idler *idler,
				 struct launch_sample **ret);

/* ERR_OUT_OF_RANGE where the GPU has no data, and ERR_NO_FAST_ROUTE if the agent cannot tell. */
struct error *hooks_check_pointer(struct live *live, uint64_t address);

/*
 * Outside a command: fails with ERR_TIMEOUT unless the work now queued in the kernel's context ends
 * in time.
 */
struct error *hooks_await_work(struct live *live, const struct code_unit *kernel,
			       uint32_t timeout_ms);
