/* The backend for a running process, which it reaches through a worker. */
#pragma once

#include <sys/types.h>

#include "backend/backend.h"
#include "wire/wire.h"

struct live;

enum live_condition {
	LIVE_IDLE, /* the debugger is released */
	LIVE_HELD,
	LIVE_EXITED,
	LIVE_WORKER_LOST,
};

struct live_state {
	enum live_condition condition;
	pid_t worker;
	unsigned holds;
	bool fast;
	const struct gpu_fault *fault; /* NULL when none was seen */
};

enum flush_method {
	FLUSH_CHEAPEST,
	FLUSH_SUSPEND,
	FLUSH_INVALIDATE,
	FLUSH_STRAIGHT,
	FLUSH_AGENT,
	FLUSH_AGENT_STRAIGHT,
};

/* Checks and claims the process, without touching it. Destroyed through its backend. */
struct error *live_open(pid_t pid, uint64_t start_time, struct live **ret);
struct backend *live_backend(struct live *live);
struct link *live_link(struct live *live);

/*
 * Each outside a command, with one between them: the agent must be there before the modules are
 * listed. The second is given what the first gave, and passes it on.
 */
struct error *live_open_agent(struct live *live);
struct error *live_start_agent(struct live *live, struct error *err);

/* Outside a command. Releases the debugger, or gives NULL where that is to be used. */
struct backend *live_fast_backend(struct live *live);

/* How long the debugger stays held after a command; negative for ever. */
void live_set_linger(struct live *live, int32_t linger_ms);

/* The debugger is not taken while the GPU has less memory free. */
void live_set_reserve(struct live *live, uint32_t reserve_mib);

/* The same number for processes whose first GPU is the same; 0 while none is known. */
uint64_t live_gpu(const struct live *live);

/* Safe from any thread. */
struct live_state live_state(const struct live *live);

/* Returns once the worker has left the debugger API. */
struct error *live_release(struct live *live);

/* Outside a command: a suspension that shows whether the GPU has faulted. Adds no linger. */
struct error *live_look_for_fault(struct live *live);

/* Within a command: the grids that keep running. The list is valid until the next call. */
struct error *live_survey(struct live *live, const struct running_grid **grids, size_t *count);

/* Outside a command. Replaces FLUSH_CHEAPEST by the method that was used. */
struct error *live_flush(struct live *live, enum flush_method *method, double *elapsed_ms);

/* The attach checks, all of them, on this machine and on the process unless pid is 0. */
struct error *live_diagnose(pid_t pid, struct finding **ret, size_t *count);
