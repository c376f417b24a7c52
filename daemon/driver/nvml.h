/* The four calls of the driver's NVML library that cudalive uses. Each gives 0 for success. */
#pragma once

#include <stdint.h>

struct nvml_gpu;

struct nvml_place {
	char short_name[16];
	uint32_t domain, bus, device, product, subsystem;
	char name[32];
};

struct nvml_memory {
	uint64_t total, free, used;
};

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_gpu **ret);
int nvmlDeviceGetPciInfo_v3(struct nvml_gpu *gpu, struct nvml_place *ret);
int nvmlDeviceGetMemoryInfo(struct nvml_gpu *gpu, struct nvml_memory *ret);
