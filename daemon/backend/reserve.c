#include "backend/reserve.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>

#include "backend/nvml.h"

static __typeof__(nvmlDeviceGetCount_v2) *get_count;
static __typeof__(nvmlDeviceGetHandleByUUID) *get_gpu;
static __typeof__(nvmlDeviceGetMemoryInfo) *get_memory;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void load_nvml(void)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
	__typeof__(nvmlInit_v2) *start = library ? dlsym(library, "nvmlInit_v2") : NULL;
	if (!start || start())
		return;
	get_count = dlsym(library, "nvmlDeviceGetCount_v2");
	get_gpu = dlsym(library, "nvmlDeviceGetHandleByUUID");
	get_memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
}

/* A MIG instance is queried through its own handle, which needs no privileges. */
uint64_t gpu_free_mib(const struct gpu_id *id)
{
	char name[GPU_NAME_SIZE];
	struct nvml_gpu *gpu;
	struct nvml_memory memory;
	pthread_once(&once, load_nvml);
	gpu_id_format(id, name);
	return get_gpu && get_memory && !get_gpu(name, &gpu) && !get_memory(gpu, &memory)
		       ? memory.free >> 20
		       : UINT64_MAX;
}

bool reserve_is_checked(const struct wire_status *status)
{
	for (uint32_t ordinal = 0; ordinal < status->gpu_count; ordinal++)
		if (wire_may_use_gpu(status, ordinal) &&
		    gpu_free_mib(&status->gpus[ordinal]) == UINT64_MAX)
			return false;
	return true;
}

struct error *reserve_check(const struct wire_status *status, uint32_t reserve_mib)
{
	uint64_t least = UINT64_MAX, most = 0;
	for (uint32_t ordinal = 0; ordinal < status->gpu_count; ordinal++) {
		if (!wire_may_use_gpu(status, ordinal))
			continue;
		uint64_t mib = gpu_free_mib(&status->gpus[ordinal]);
		least = MIN(least, mib);
		most = MAX(most, mib);
	}
	uint64_t free_mib = status->devices ? least : most;
	if (least == UINT64_MAX || free_mib >= reserve_mib)
		return NULL;
	return error_new(
		ERR_LIMIT,
		"the GPU has only %" PRIu64 " MiB free, under the reserve of %u, and the "
		"driver keeps about 20 MiB each time that the debugger is taken; to go on, "
		"attach with --reserve 0 --hold",
		free_mib, reserve_mib);
}

struct error *reserve_find_room(const struct wire_status *status, uint64_t mib,
				const struct gpu_id **ret)
{
	uint64_t most = 0;
	*ret = status->gpus;
	for (uint32_t ordinal = 0; ordinal < status->gpu_count; ordinal++) {
		uint64_t free_mib = gpu_free_mib(&status->gpus[ordinal]);
		if (free_mib > most)
			*ret = &status->gpus[ordinal];
		most = MAX(most, free_mib);
	}
	return most >= mib ? NULL
			   : error_new(ERR_LIMIT,
				       "that needs %" PRIu64
				       " MiB of GPU memory for a moment, and %" PRIu64
				       " are free; run cudaliv doctor --self-test once, while a "
				       "GPU has room",
				       mib, most);
}

bool machine_has_one_gpu(void)
{
	unsigned count;
	pthread_once(&once, load_nvml);
	return get_count && !get_count(&count) && count == 1;
}
