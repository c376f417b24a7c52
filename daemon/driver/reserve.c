#include "driver/reserve.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>

#include "driver/nvml.h"

static __typeof__(nvmlDeviceGetHandleByIndex_v2) *get_gpu;
static __typeof__(nvmlDeviceGetPciInfo_v3) *get_place;
static __typeof__(nvmlDeviceGetMemoryInfo) *get_memory;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void load_nvml(void)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
	__typeof__(nvmlInit_v2) *start = library ? dlsym(library, "nvmlInit_v2") : NULL;
	if (!start || start())
		return;
	get_gpu = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
	get_place = dlsym(library, "nvmlDeviceGetPciInfo_v3");
	get_memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
}

static bool is_targets(const struct wire_status *status, struct nvml_gpu *gpu)
{
	struct nvml_place place;
	if (get_place(gpu, &place))
		return false;
	for (uint32_t device = 0; device < WIRE_MAX_DEVICES; device++)
		if (status->devices >> device & 1 && status->pci[device].bus == place.bus &&
		    status->pci[device].device == place.device)
			return true;
	return false;
}

struct error *reserve_check(const struct wire_status *status, uint32_t reserve_mib)
{
	pthread_once(&once, load_nvml);
	uint64_t least = UINT64_MAX, most = 0;
	struct nvml_gpu *gpu;
	for (unsigned i = 0; get_gpu && get_place && get_memory && !get_gpu(i, &gpu); i++) {
		struct nvml_memory memory;
		if ((status->devices && !is_targets(status, gpu)) || get_memory(gpu, &memory))
			continue;
		least = MIN(least, memory.free >> 20);
		most = MAX(most, memory.free >> 20);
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

bool machine_has_one_gpu(void)
{
	struct nvml_gpu *gpu;
	pthread_once(&once, load_nvml);
	return get_gpu && !get_gpu(0, &gpu) && get_gpu(1, &gpu);
}
