/*
 * The choice of a route for each operation on a process. If an agent runs, it lists the modules,
 * and the debugger is taken only for an operation that needs it. This header also defines struct
 * live.
 */
#pragma once

#include "backend/agent.h"
#include "backend/backend.h"
#include "backend/helper.h"
#include "wire/wire.h"

struct live {
	struct backend backend;
	struct link link;
	struct helper evictor;
	struct agent agent;
	atomic_bool has_agent;
	pid_t pid;
	uint64_t start_time;
	int32_t linger_ms;
	uint32_t reserve_mib;
	/* Each GPU's stack limit, as the debugger's route found it; 0 while unknown. */
	uint64_t stacks[WIRE_MAX_DEVICES];
	struct gpu_fault fault; /* the fault that the agent has found */
	atomic_bool faulted;
	struct {
		const void *owner, *next; /* the request that records, and the next in line */
		double asked_at;	  /* when `next` last asked */
		bool has_cupti;
		uint64_t subscriber; /* as in a recording_order */
	} recorder;
	/* The state of the current command. */
	bool is_taken; /* the debugger serves the command, and may have the GPU suspended */
	/* The debugger's module list, beside the agent's; NULL if out of date. */
	struct module_info *held;
	size_t held_count;
	/* The state of the current request. */
	bool used_debugger, shuns_debugger;
	char *declined; /* why the agent has left the rest of the request to the debugger */
};

extern const struct backend_ops live_ops;
extern const struct rule_ops live_rule_ops;

/* A worker that ended with the debugger released has done no harm, and is replaced. */
struct error *route_revive(struct live *live);

/* Whether the agent is to be tried for an operation on the GPU. */
bool route_suits_agent(const struct live *live);

/*
 * Examines the agent's result in *err. Returns true if that is the operation's result. Otherwise
 * frees *err, and the debugger is to do the operation.
 */
bool route_is_settled(struct live *live, struct error **err);

/* Lists the modules by the agent, or else by the debugger. */
struct error *route_begin(struct live *live, bool may_lag, struct module_list *ret);
void route_end(struct live *live);

/* Makes the debugger serve the rest of the command. */
struct error *route_take_debugger(struct live *live);

/*
 * Like route_take_debugger(), and turns a serial from the command's module list into the debugger's
 * serial.
 */
struct error *route_translate(struct live *live, uint64_t *serial);

/* Returns the agent's result, unless the debugger is to do the operation. */
#define TRY_AGENT(live, operation)                                                                 \
	do {                                                                                       \
		if (!route_suits_agent(live))                                                      \
			break;                                                                     \
		struct error *by_agent = (operation);                                              \
		if (route_is_settled(live, &by_agent))                                             \
			return by_agent;                                                           \
	} while (0)
