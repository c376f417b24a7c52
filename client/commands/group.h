/* A command that --match or --all sends to many processes. */
#pragma once

#include "client/invocation.h"

bool is_for_group(const struct invocation *invocation);
struct error *run_group(struct invocation *invocation, json_t **result);
void print_group(json_t *result);
int verdict_group(json_t *result);
