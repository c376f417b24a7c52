/* Catching a launch of a kernel, to see what it was given. */
#pragma once

#include "wire/state.h"

/*
 * If none is running, the kernel's first instruction becomes a jump to itself until one arrives. It
 * is as it was when this returns, unless the error is ERR_STATE_UNKNOWN.
 */
struct error *launch_catch(const struct launch_query *query, bool (*wanted)(void),
			   struct launch_info *ret, uint8_t *parameters);
