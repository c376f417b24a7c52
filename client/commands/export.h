/* The commands export and apply, which move patch files from and to the daemon. */
#pragma once

#include "client/invocation.h"

struct error *run_export(struct invocation *invocation, json_t **result);
struct error *prepare_apply(struct invocation *invocation);
