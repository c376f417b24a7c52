/*
 * The choice of a route for each operation on a process. With an agent, that lists the modules, and
 * the debugger is taken only for an operation that needs it. This is the inside of struct live.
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
	uint64_t stacks[WIRE_MAX_DEVICES]; /* as the debugger's route has found them; 0 while
					      unknown */
	struct gpu_fault fault;		   /* as the agent has found it */
	atomic_bool faulted;
	struct {
		const void *owner, *next; /* the request that records, and one that waits to */
		double asked_at;	  /* by the latter */
		bool has_cupti;
		uint64_t subscriber; /* as in a recording_order */
	} recorder;
	/* Of the current command. */
	bool is_taken;		  /* the debugger serves it, and may have the GPU suspended */
	struct module_info *held; /* the debugger's list, beside the agent's; NULL if out of date */
	size_t held_count;
	/* Of the current request. */
	bool used_debugger, shuns_debugger;
	char *declined; /* why the agent has left the rest of it to the debugger */
};

extern const struct backend_ops live_ops;
extern const struct rule_ops live_rule_ops;

/* A worker that ended with the debugger released has done no harm, and is replaced. */
struct error *route_revive(struct live *live);

/* Whether the agent is to be tried for an operation on the GPU. */
bool route_suits_agent(const struct live *live);

/*
 * Takes what the agent has given. True if that is the operation's result, which is then in *err;
 * otherwise the debugger is to do it.
 */
bool route_is_settled(struct live *live, struct error **err);

/* Lists the modules by the agent, or else by the debugger. */
struct error *route_begin(struct live *live, bool may_lag, struct module_list *ret);
void route_end(struct live *live);

/* Makes the debugger serve the rest of the command. */
struct error *route_take_debugger(struct live *live);

/* Likewise, and turns a serial of the command's list into the debugger's. */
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
