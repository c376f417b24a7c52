/* The command top. It measures one time window, or on a terminal refreshes continuously. */
#pragma once

#include "client/invocation.h"

struct error *prepare_top(struct invocation *invocation);
struct error *run_top(struct invocation *invocation, json_t **result);
void print_top(json_t *result);
