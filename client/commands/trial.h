/* The commands try, capture and replay. */
#pragma once

#include "client/invocation.h"

struct error *prepare_try(struct invocation *invocation);
int verdict_try(json_t *result);

struct error *prepare_capture(struct invocation *invocation);

/* Returns only if the sandbox cannot be started. */
struct error *exec_replay(struct invocation *invocation);
