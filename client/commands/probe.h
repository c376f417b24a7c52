/* The commands probe and trace. */
#pragma once

#include "client/invocation.h"

struct error *prepare_probe(struct invocation *invocation);
int verdict_probe(json_t *result);
struct error *run_trace(struct invocation *invocation, json_t **result);
