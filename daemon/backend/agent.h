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
	pthread_t keeper; /* has the channel's mutex */
	sem_t locked, dismissed;
	struct module_info *infos;
	struct bytes image;	  /* the last that was asked for */
	uint64_t arrivals_at;	  /* its agent_arrivals; 0 if it has no hooks on launches */
	uint64_t lasting_context; /* the work that was marked in it has not ended in time */
};

/* Outside a command. It releases the debugger. After an error the agent does not run. */
struct error *agent_open(struct agent *agent, struct link *link, const struct walk *walk);
void agent_close(struct agent *agent);

/* Wakes its thread, so that it is awake by the time that a request comes. */
void agent_rouse(const struct agent *agent);

/* Whether the program is unloading a module just now. */
bool agent_sees_unload(const struct agent *agent);

/* Fails while it is at work on an earlier request. Only after this may the channel be filled. */
struct error *agent_check_free(struct agent *agent);

/*
 * Makes a request that must not meet the unloading of any of these modules. It is about the context
 * of the first. The channel has its words or bytes already.
 */
struct error *agent_ask(struct agent *agent, struct channel_request request,
			const uint64_t *serials, size_t count, uint64_t *ret);

/* Lists the modules. It waits for no work on the GPU. */
struct error *agent_list(struct agent *agent, bool may_lag, struct module_list *ret);

/*
 * The serial of one listed module for each context, on any GPU or on that device alone. The caller
 * frees the array.
 */
size_t agent_contexts(const struct agent *agent, uint32_t device, uint64_t **ret);
