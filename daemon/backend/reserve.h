/*
 * Driver 580 keeps some of the program's GPU memory each time that a debugger attaches, until the
 * program ends. The reserve stops that before it takes the last of it.
 */
#pragma once

#include "wire/wire.h"

enum { DEFAULT_RESERVE_MIB = 256 };

/*
 * Fails if one of the target's GPUs has less free; until those are known, if every GPU that it sees
 * has. A GPU of which NVML tells nothing passes.
 */
struct error *reserve_check(const struct wire_status *status, uint32_t reserve_mib);

/* Whether NVML tells the free memory of each of the target's GPUs. */
bool reserve_is_checked(const struct wire_status *status);

/* The one of the target's GPUs that has the most memory free. Fails if that is under `mib`. */
struct error *reserve_find_room(const struct wire_status *status, uint64_t mib,
				const struct gpu_id **ret);

/* UINT64_MAX where NVML does not tell. */
uint64_t gpu_free_mib(const struct gpu_id *id);

/* False too where NVML does not tell. */
bool machine_has_one_gpu(void);
