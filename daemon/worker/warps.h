/* Where the GPU's threads are. The devices must be suspended. */
#pragma once

#include "wire/wire.h"

struct thread {
	uint64_t grid, pc;
	uint64_t error_pc; /* the faulting instruction, which the thread has run past; or 0 */
	uint32_t device;
	bool faulted;
	bool has_trapped; /* with a debugger attached, a trap is no exception but a breakpoint */
	uint32_t sm, slot, lane; /* slot: the warp's, in its SM */
	struct triple block, first_thread;
};

typedef void thread_visitor(void *context, const struct thread *thread);

struct error *warps_walk(thread_visitor *visit, void *context);

/* Gives the address of a thread that is inside one of the spans, or 0. */
struct error *warps_find_inside(const struct span *spans, size_t count, uint64_t *ret);

/* The grids that have a warp on a device. The caller frees *ret, also after an error. */
struct error *warps_list_grids(struct running_grid **ret, size_t *count);

/*
 * Describes a grid's launch. For a grid that the driver does not know, only `grid`, `device` and
 * `ordinal` are set.
 */
struct launch_info warps_describe_launch(uint32_t device, uint64_t grid);

/* Describes the thread's warp, without lanes. A faulted warp's pc is the faulting instruction. */
struct warp_state warps_describe(const struct thread *thread);

/* Fills `list`, which has room for every thread of every device. */
struct error *warps_list(struct warp_state *list, uint64_t *count);

/* Drops the device's cached warps. Call this when the device is resumed. */
void warps_forget(uint32_t device);
