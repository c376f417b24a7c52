/*
 * Reading and writing code through the agent's kernel. That is loaded into a context when it is
 * first needed there, and only once the work that is queued there has been seen to end.
 */
#pragma once

#include "backend/agent.h"

/*
 * Work that outlasts this is taken for a kernel that keeps running. It is more than the 4 s for
 * which debuggers of other processes can stall the GPU.
 */
enum { WORK_MS = 5000 };

struct error *agent_read(struct agent *agent, const struct code_unit *unit, uint8_t *ret);

/* Only for a commit without gates. */
struct error *agent_commit(struct agent *agent, const struct commit *commit,
			   struct commit_result *ret);

/* Before a load into that module's context, which would wait for ever behind a lasting kernel. */
struct error *agent_prepare_load(struct agent *agent, uint64_t serial);

/* Whether the work that is queued in that module's context now has ended in time. */
struct error *agent_see_work_end(struct agent *agent, uint64_t serial, uint32_t timeout_ms,
				 bool *ret);

/* In every context. Each is for after a list of the modules. */
struct error *agent_flush(struct agent *agent, double *elapsed_ms);
struct error *agent_load_kernels(struct agent *agent);
