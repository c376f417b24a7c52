/* cudaliv edit: a kernel's listing in the user's editor. */
#pragma once

#include "client/invocation.h"

struct error *run_edit(struct invocation *invocation, json_t **result);
