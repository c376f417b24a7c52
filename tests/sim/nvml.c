/* libnvidia-ml.so.1, for the first GPU. */
#include "driver/nvml.h"

#include "machine.h"

enum { TOTAL_MIB = 81920, NO_SUCH_GPU = 2 };

struct nvml_gpu {
	uint32_t bus;
};

int nvmlInit_v2(void)
{
	return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_gpu **ret)
{
	static struct nvml_gpu first = { PCI_BUS };
	*ret = &first;
	return index > (getenv("CUDASIM_TWO_GPUS") != NULL) ? NO_SUCH_GPU : 0;
}

int nvmlDeviceGetPciInfo_v3(struct nvml_gpu *gpu, struct nvml_place *ret)
{
	*ret = (struct nvml_place){ .bus = gpu->bus };
	return 0;
}

int nvmlDeviceGetMemoryInfo(struct nvml_gpu *gpu, struct nvml_memory *ret)
{
	uint64_t total = (uint64_t)TOTAL_MIB << 20, used = (uint64_t)machine_use_mib(0) << 20;
	*ret = (struct nvml_memory){ total, total - used, used };
	return gpu ? 0 : NO_SUCH_GPU;
}
