/* The commands that take a file of new code. */
#pragma once

#include "client/invocation.h"

struct error *prepare_replace(struct invocation *invocation);
struct error *prepare_watch(struct invocation *invocation);

/* Ends only with the target, with the daemon, or by a signal. */
struct error *run_watch(struct invocation *invocation, json_t **result);
