/* Having a process's agent capture a launch. wire/capture.h has the messages. */
#pragma once

#include "backend/live.h"
#include "wire/capture.h"

/* Each captures_ function fails with ERR_NO_FAST_ROUTE if no agent can serve it. */
struct error *captures_check(const struct live *live);

/* Arms a capture, and fills in the order's function. Send CAPTURE_DROP even after an error. */
struct error *captures_arm(struct live *live, const struct code_unit *kernel,
			   struct capture_order *order);
struct error *captures_ask(struct live *live, enum capture_step step, struct capture_report *ret);

/* Reads up to *size bytes from the agent's copy, and sets *size to the number read. */
struct error *captures_fetch(struct live *live, const struct code_unit *kernel, uint64_t offset,
			     uint64_t *size, uint8_t *ret);

/* captures_keep_mapped() removes the addresses at which the GPU has no memory. */
enum { MOST_ASKED_ADDRESSES = 1 << 18 };
struct error *captures_keep_mapped(struct live *live, uint64_t *addresses, size_t *count);

/* Returns the id of the GPU whose ordinal in the program is `device`. */
struct gpu_id live_gpu_id(const struct live *live, uint32_t device);
