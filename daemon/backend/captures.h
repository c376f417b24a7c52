/* Having a process's agent capture a launch. wire/capture.h has what they say to each other. */
#pragma once

#include "backend/live.h"
#include "wire/capture.h"

/* Each fails with ERR_NO_FAST_ROUTE where no agent can do it. */
struct error *captures_check(const struct live *live);

/* Fills in the order's function. CAPTURE_DROP is owed after an error too. */
struct error *captures_arm(struct live *live, const struct code_unit *kernel,
			   struct capture_order *order);
struct error *captures_ask(struct live *live, enum capture_step step, struct capture_report *ret);

/* Reads from the agent's copy: as many of those bytes as it gives at once, which *size becomes. */
struct error *captures_fetch(struct live *live, const struct code_unit *kernel, uint64_t offset,
			     uint64_t *size, uint8_t *ret);

/* Takes those out at which the GPU has no memory. */
enum { MOST_ASKED_ADDRESSES = 1 << 18 };
struct error *captures_keep_mapped(struct live *live, uint64_t *addresses, size_t *count);

/* By the program's number for it. */
struct gpu_id live_gpu_id(const struct live *live, uint32_t device);
