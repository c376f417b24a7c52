/*
 * Holding a kernel's first launch while the daemon binds a patch that waits for it. The hold ends
 * when the daemon admits the launch, when it goes, or after a minute.
 */
#pragma once

#include "agent/hooks/functions.h"

void arrival_wait(struct function *function);

static inline void arrival_check(struct function *function)
{
	uint64_t list = signals.awaited_list;
	if (list && function->admitted != list)
		arrival_wait(function);
}

/* Each name ends with a NUL, and may be any part of a mangled one. False without memory. */
bool arrivals_await(const char *names, size_t size);

struct agent_arrivals *arrivals_counters(void);
