/* The commands that take a file of new code. */
#pragma once

#include "client/invocation.h"

struct error *prepare_replace(struct invocation *invocation);
struct error *prepare_watch(struct invocation *invocation);

/* Returns only when the target or the daemon ends. A signal also ends the watch. */
struct error *run_watch(struct invocation *invocation, json_t **result);
