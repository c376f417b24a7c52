/*
 * Reading and writing code through the agent's kernel. That is loaded into a context when it is
 * first needed there, and only once the work that is queued there has been seen to end.
 */
#pragma once

#include "backend/agent.h"

struct error *agent_read(struct agent *agent, const struct code_unit *unit, uint8_t *ret);

/* Only for a commit without gates. */
struct error *agent_commit(struct agent *agent, const struct commit *commit,
			   struct commit_result *ret);

/* In every context. Each is for after a list of the modules. */
struct error *agent_flush(struct agent *agent, bool straight, double *elapsed_ms);
struct error *agent_load_kernels(struct agent *agent);
