/* One request, as the agent carries it out. */
#pragma once

#include "wire/channel.h"

struct job {
	struct channel *channel;
	struct channel_request request;
};

static inline bool daemon_has_gone(const struct channel *channel)
{
	return !channel->daemon.word || channel->daemon.word & FUTEX_OWNER_DIED;
}

/*
 * Whether the request may still go ahead. Call this just before the GPU may touch the program's
 * memory: the agent may have been blocked in the driver for longer than an unload or the daemon
 * waits.
 */
bool job_claim(const struct job *job);
