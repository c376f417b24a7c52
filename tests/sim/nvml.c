/*
 * libnvidia-ml.so.1. Under CUDASIM_FORBIDDEN_GPU it gives no handle to the first GPU, and under
 * CUDASIM_MIG only an instance's own handle tells the memory.
 */
#include "backend/nvml.h"

#include <string.h>

#include "machine.h"

enum { NO_PERMISSION = 4, NOT_FOUND = 6 };

struct nvml_gpu {
	bool tells_memory;
};

int nvmlInit_v2(void)
{
	return 0;
}

int nvmlDeviceGetCount_v2(unsigned *ret)
{
	*ret = machine_gpu_count();
	return 0;
}

int nvmlDeviceGetHandleByUUID(const char *name, struct nvml_gpu **ret)
{
	static struct nvml_gpu open = { true }, closed = { false };
	for (uint32_t device = 0; device < machine_gpu_count(); device++) {
		char own[GPU_NAME_SIZE], parent[GPU_NAME_SIZE];
		machine_gpu_name(device, false, own);
		machine_gpu_name(device, true, parent);
		if (strcmp(name, own) != 0 && strcmp(name, parent) != 0)
			continue;
		*ret = strcmp(name, own) == 0 ? &open : &closed;
		return !device && getenv("CUDASIM_FORBIDDEN_GPU") ? NO_PERMISSION : 0;
	}
	return NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo(struct nvml_gpu *gpu, struct nvml_memory *ret)
{
	uint64_t total = (uint64_t)TOTAL_MIB << 20, used = (uint64_t)machine_use_mib(0) << 20;
	*ret = (struct nvml_memory){ total, total - used, used };
	return gpu->tells_memory ? 0 : NO_PERMISSION;
}
