/*
 * Reading and writing code through the agent's kernel. The kernel is loaded into a context when it
 * is first needed there, and only once the work that is queued there has been seen to end.
 */
#pragma once

#include "backend/agent.h"

/*
 * Work that outlasts this is taken for a kernel that keeps running. It is more than the 4 s for
 * which debuggers of other processes can stall the GPU.
 */
enum { WORK_MS = 5000 };

struct error *agent_read(struct agent *agent, const struct code_unit *unit, uint8_t *ret);

/* Writes a commit, which must have no gates. */
struct error *agent_commit(struct agent *agent, const struct commit *commit,
			   struct commit_result *ret);

/*
 * Waits for the queued work in the module's context. Call it before loading a module there, since a
 * load would wait for ever behind a kernel that keeps running.
 */
struct error *agent_prepare_load(struct agent *agent, uint64_t serial);

/* Sets *ret to whether the work now queued in the module's context ends within the timeout. */
struct error *agent_see_work_end(struct agent *agent, uint64_t serial, uint32_t timeout_ms,
				 bool *ret);

/* These two act on every context. List the modules before calling either. */
struct error *agent_flush(struct agent *agent, double *elapsed_ms);
struct error *agent_load_kernels(struct agent *agent);
