/*
 * After a kernel has faulted, driver 580 may be unable to suspend the other processes that were on
 * the GPU then, and stops the whole GPU for 30 s at the attempt. So a sandbox in which new code has
 * faulted leaves a fault mark for its GPU: an empty file whose time is that of the fault.
 */
#pragma once

#include "base/file.h"
#include "wire/gpu_id.h"

static inline char *fault_mark_path(const struct gpu_id *gpu)
{
	autofree char *folder = folder_of_state(), *name = hex_format(gpu->uuid, sizeof gpu->uuid);
	return xasprintf("%s/%s.fault", folder, name);
}
