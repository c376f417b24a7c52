/* The agent's operations that need no kernel, and so work beside a kernel that never returns. */
#pragma once

#include "backend/agent.h"

/* Returns the module's image, which is valid until the next call. */
struct error *agent_image(struct agent *agent, uint64_t serial, bool relocated, struct bytes *ret);

/*
 * Reads or writes global memory. A write takes its bytes from `bytes`, and leaves the old ones
 * there.
 */
struct error *agent_access(struct agent *agent, const struct access *access, void *bytes);

/* Checks by its token that an arena is still there. Only for an arena in GPU memory. */
struct error *agent_owns(struct agent *agent, const struct arena *arena, bool *ret);

/* The least stack limit of the contexts on that GPU. */
struct error *agent_stack(struct agent *agent, uint32_t device, uint64_t *ret);

/* Leaves *ret as it is unless an error has ended one of the program's contexts. */
struct error *agent_find_fault(struct agent *agent, struct gpu_fault *ret);
