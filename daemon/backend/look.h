/*
 * Looking into a running process. Once a command has taken the debugger, the GPU stays suspended
 * from one of these calls to the next, unless the next call comes late. Global memory needs no
 * debugger.
 */
#pragma once

#include "backend/backend.h"
#include "wire/wire.h"

struct live;

/* Lists the warps on the GPU. The caller frees *ret. */
struct error *look_at_warps(struct live *live, struct warp_state **ret, size_t *count);

/* Describes a running launch of the kernel, or else waits for its next launch. */
struct error *look_at_launch(struct live *live, const struct launch_query *query,
			     struct launch_info *ret, uint8_t *parameters);

/*
 * A write takes its bytes from `bytes`, and leaves the old ones there. Fails with ERR_BUSY if the
 * warp has moved.
 */
struct error *look_at_memory(struct live *live, const struct access *access, void *bytes);

/* Reads or writes in a host arena, within a command or outside one, without the debugger. */
struct error *look_at_host(struct live *live, const struct arena *arena,
			   const struct access *access, void *bytes);
