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
 * Asked just before the GPU may touch the program's memory. The agent may have been held up in the
 * driver for longer than an unload waits, or than the daemon does.
 */
bool job_claim(const struct job *job);
