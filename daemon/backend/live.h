/* The backend for a running process, which it reaches through its agent or through the debugger. */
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
	bool has_agent;
	const struct gpu_fault *fault; /* NULL when none was seen */
};

/* How a request has been served. */
struct live_report {
	enum route route;
	/* Why the agent declined, if it was tried; valid until the request ends. */
	const char *declined;
};

/* Checks and claims the process, and changes nothing in it. The backend's destroy() frees *ret. */
struct error *live_open(pid_t pid, uint64_t start_time, struct live **ret);
struct backend *live_backend(struct live *live);

pid_t live_pid(const struct live *live);

/* Call these two outside a command. Without an agent, the debugger does everything. */
struct error *live_start_agent(struct live *live);
void live_stop_agent(struct live *live);

/* Learns and proves the driver's layout, even if it is cached. */
struct error *live_learn_layout(struct live *live);

/* For a self-test that has found the agent wrong: later attaches take the debugger. */
void live_distrust_layout(const struct live *live);

/* Outside a command: loads the agent's kernel, which the first read or write does otherwise. */
struct error *live_prepare_agent(struct live *live);

/* A request has any number of commands. Once the agent has declined, the debugger does the rest. */
void live_end_request(struct live *live);
struct live_report live_report(const struct live *live);

/*
 * Sets how long the debugger stays held after a command. If negative, the debugger stays held for
 * ever and does every operation on the GPU.
 */
void live_set_linger(struct live *live, int32_t linger_ms);

/* The debugger is not taken while the GPU has less than `reserve_mib` free. */
void live_set_reserve(struct live *live, uint32_t reserve_mib);

/* Whether NVML reports the free memory that the reserve's check needs. */
bool live_keeps_reserve(const struct live *live);

/* The same number for processes whose first GPU is the same; 0 while none is known. */
uint64_t live_gpu(const struct live *live);

/* Returns the state of the process and its worker. Safe from any thread. */
struct live_state live_state(const struct live *live);

/* Returns once the worker has left the debugger API. */
struct error *live_release(struct live *live);

/* Outside a command: finds out whether the GPU has faulted. Adds no linger. */
struct error *live_look_for_fault(struct live *live);

/* Within a command, by the debugger: the grids that keep running. Valid until the next call. */
struct error *live_survey(struct live *live, const struct running_grid **grids, size_t *count);

/* Runs all the attach checks on this machine, and on the process unless pid is 0. */
struct error *live_diagnose(pid_t pid, struct finding **ret, size_t *count);
