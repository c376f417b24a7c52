/* What the agent's route reaches with no kernel, and so beside one that never returns. */
#pragma once

#include "backend/agent.h"

/* Valid until the next call. */
struct error *agent_image(struct agent *agent, uint64_t serial, bool relocated, struct bytes *ret);

/* Global memory. A write takes its bytes from `bytes`, and leaves the old ones there. */
struct error *agent_access(struct agent *agent, const struct access *access, void *bytes);

/* For an arena on a GPU. */
struct error *agent_owns(struct agent *agent, const struct arena *arena, bool *ret);

/* The least stack limit of the contexts on that GPU. */
struct error *agent_stack(struct agent *agent, uint32_t device, uint64_t *ret);

/* Leaves *ret as it is unless an error has ended one of the program's contexts. */
struct error *agent_find_fault(struct agent *agent, struct gpu_fault *ret);
