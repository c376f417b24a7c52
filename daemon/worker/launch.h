/* Catching a launch of a kernel, to see what it was given. */
#pragma once

#include "wire/state.h"

/*
 * If no launch is running, the kernel's first instruction becomes a jump to itself until a launch
 * arrives. The instruction is restored before this returns, unless the error is ERR_STATE_UNKNOWN.
 */
struct error *launch_catch(const struct launch_query *query, bool (*wanted)(void),
			   struct launch_info *ret, uint8_t *parameters);
