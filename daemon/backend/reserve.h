/*
 * Driver 580 keeps some of the program's GPU memory each time that a debugger attaches, until the
 * program ends. The reserve stops further attaches before they use up the GPU's memory.
 */
#pragma once

#include "wire/wire.h"

enum { DEFAULT_RESERVE_MIB = 256 };

/*
 * Fails if one of the target's GPUs has less than `reserve_mib` free. Until those GPUs are known,
 * fails only if every visible GPU has less. A GPU that NVML does not report on passes.
 */
struct error *reserve_check(const struct wire_status *status, uint32_t reserve_mib);

/* Whether NVML tells the free memory of each of the target's GPUs. */
bool reserve_is_checked(const struct wire_status *status);

/* Finds the target's GPU with the most free memory. Fails if it has less than `mib` free. */
struct error *reserve_find_room(const struct wire_status *status, uint64_t mib,
				const struct gpu_id **ret);

/* Returns UINT64_MAX if NVML does not report the GPU's free memory. */
uint64_t gpu_free_mib(const struct gpu_id *id);

/* Also returns false if NVML does not report the number of GPUs. */
bool machine_has_one_gpu(void);
