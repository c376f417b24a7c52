/* The four calls of the driver's NVML library that cudalive uses. Each returns 0 for success. */
#pragma once

#include <stdint.h>

struct nvml_gpu;

struct nvml_memory {
	uint64_t total, free, used;
};

int nvmlInit_v2(void);
int nvmlDeviceGetCount_v2(unsigned *ret);
int nvmlDeviceGetHandleByUUID(const char *name, struct nvml_gpu **ret);
int nvmlDeviceGetMemoryInfo(struct nvml_gpu *gpu, struct nvml_memory *ret);
