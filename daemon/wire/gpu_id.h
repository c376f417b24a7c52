/* A GPU, or a MIG instance of one, under the name that every process and NVML have for it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { GPU_NAME_SIZE = sizeof "GPU-00000000-0000-0000-0000-000000000000" };

struct gpu_id {
	uint8_t uuid[16];
	bool is_instance;
};

/* The form that CUDA_VISIBLE_DEVICES and NVML take. */
static inline void gpu_id_format(const struct gpu_id *id, char name[static GPU_NAME_SIZE])
{
	name += sprintf(name, "%s", id->is_instance ? "MIG" : "GPU");
	for (size_t i = 0; i < sizeof id->uuid; i++) {
		bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
		name += sprintf(name, "%s%02x", starts_group ? "-" : "", id->uuid[i]);
	}
}
