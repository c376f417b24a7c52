/*
 * The agent's route to a process. What the agent cannot do fails with ERR_NO_FAST_ROUTE, and has
 * changed nothing.
 */
#pragma once

#include <semaphore.h>

#include "backend/inventory.h"
#include "backend/link.h"
#include "wire/channel.h"

/* All zero is an agent that does not run. */
struct agent {
	struct channel *channel;
	struct link *link;
	struct inventory inventory;
	uint32_t asked;
	pthread_t keeper; /* the thread that holds the channel's mutex */
	sem_t locked, dismissed;
	struct module_info *infos;
	struct bytes image;	  /* the image that was last asked for */
	uint64_t arrivals_at;	  /* the address of agent_arrivals; 0 without launch hooks */
	uint64_t lasting_context; /* a context whose marked work has not ended in time */
};

/*
 * Starts the agent, and releases the debugger. Call it outside a command. After an error the agent
 * is not running.
 */
struct error *agent_open(struct agent *agent, struct link *link, const struct walk *walk);
void agent_close(struct agent *agent);

/* Wakes the agent's thread, so that it is awake by the time that a request comes. */
void agent_rouse(const struct agent *agent);

/* Whether the program is unloading a module just now. */
bool agent_sees_unload(const struct agent *agent);

/* Fails while the agent is busy with an earlier request. Call it before filling the channel. */
struct error *agent_check_free(struct agent *agent);

/*
 * Sends a request during which none of the modules in `serials` may be unloaded. The request is for
 * the context of the first module. The caller has already filled the channel's words or bytes.
 */
struct error *agent_ask(struct agent *agent, struct channel_request request,
			const uint64_t *serials, size_t count, uint64_t *ret);

/* Lists the modules, without waiting for any work on the GPU. */
struct error *agent_list(struct agent *agent, bool may_lag, struct module_list *ret);

/*
 * Lists the serial of one module for each context on `device`, or on any GPU for UNKNOWN_DEVICE.
 * The caller frees the array.
 */
size_t agent_contexts(const struct agent *agent, uint32_t device, uint64_t **ret);
