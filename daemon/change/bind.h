/* Binding waiting patches to the copies of their kernels that have been loaded. */
#pragma once

#include "change/targets.h"
#include "engine/wait.h"

/*
 * Keeps the target's lock throughout, so that no revert comes between a patch and its parent. Each
 * failure is noted in its waiting patch, and in the daemon's log. With `are_held`, the agent has
 * held or counted every launch of the copies that are new.
 */
void bind_waiting(struct target *target, bool are_held);
