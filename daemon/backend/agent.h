/* The fast route: a backend that reaches a process through the agent in it. */
#pragma once

#include "backend/backend.h"
#include "backend/link.h"
#include "wire/channel.h"

/* All zero is an agent that does not run. What it cannot do fails with ERR_NO_FAST_ROUTE. */
struct agent {
	struct backend backend;
	struct channel *channel;
	const struct wire_status *status;
	uint32_t asked;
	bool has_straight;
	double failed_at; /* when the GPU last could not be had */
};

/* Outside a command. It releases the debugger. agent_close() is owed after an error too. */
struct error *agent_open(struct agent *agent, struct link *link, pid_t pid);
void agent_close(struct agent *agent);

/* Asks the same of each GPU that has code. */
struct error *agent_ask_all(struct agent *agent, enum channel_op op, double *elapsed_ms);
