/* Binding waiting patches to the copies of their kernels that have been loaded. */
#pragma once

#include "change/targets.h"
#include "engine/wait.h"

/*
 * Binds each waiting patch to the loaded copies that it has not handled yet. Keeps the target's
 * lock throughout, so that no revert comes between a patch and its parent. Each failure is recorded
 * in its waiting patch and in the daemon's log. `are_held` says that the agent has held or counted
 * every launch of the new copies.
 */
void bind_waiting(struct target *target, bool are_held);
