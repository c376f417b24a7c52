/*
 * Holds a kernel's first launch while the daemon binds a patch that waits for that kernel. The hold
 * ends when the daemon admits the launch or disconnects, or after a minute.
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

/*
 * Sets the names of the awaited kernels. Each ends with a NUL, and may be any substring of a
 * mangled name. Returns false if out of memory.
 */
bool arrivals_await(const char *names, size_t size);

struct agent_arrivals *arrivals_counters(void);
