/* Talking to cudalived, and starting it when none runs. */
#pragma once

#include "client/invocation.h"

/* Calls a method. Checks the parameters first, so that a mistake starts no daemon. */
struct error *daemon_call(const struct invocation *invocation, enum method_id method,
			  json_t *params, json_t **result);

/* After a call: returns when the daemon has closed the connection. */
void daemon_await_end(void);
