/*
 * Makes all of a set of writes, or none. A transaction runs in the worker so that the daemon's
 * death cannot split it.
 */
#pragma once

#include "wire/code.h"

/* `wanted` is asked between tries: false gives up waiting. The devices run again afterwards. */
struct error *transaction_run(const struct commit *commit, bool (*wanted)(void),
			      struct commit_result *ret);
