#include "cuda/calls.h"

#include <dlfcn.h>

struct cuda_calls cuda;

struct error *cuda_error(CUresult result, const char *call)
{
	const char *name = NULL;
	if (result == CUDA_SUCCESS)
		return NULL;
	cuda.cuGetErrorName(result, &name);
	return error_new(ERR_DRIVER,
			 "cudalive cannot run its own kernels: %s gave %s; check that the GPU has "
			 "free memory and is not in exclusive mode",
			 call, name ? name : "an unknown error");
}

struct error *cuda_load(void)
{
	static bool loaded;
	if (loaded)
		return NULL;
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	if (!library)
		return error_new(ERR_NO_DRIVER, "no NVIDIA driver was found; run cudaliv doctor");
#define X(name)                                                                                    \
	if (!(cuda.name = dlsym(library, #name)))                                                  \
		return error_new(ERR_NO_DRIVER, "the driver lacks " #name "; run cudaliv doctor");
	CUDA_CALLS(X)
#undef X
	CUDA_TRY(cuInit, 0);
	loaded = true;
	return NULL;
}

struct error *cuda_find_device(const struct gpu_id *gpu, int *ret)
{
	char name[GPU_NAME_SIZE];
	int count;
	CUDA_TRY(cuDeviceGetCount, &count);
	for (*ret = 0; *ret < MIN(count, WIRE_MAX_DEVICES); ++*ret) {
		CUdevice device;
		CUuuid uuid;
		CUDA_TRY(cuDeviceGet, &device, *ret);
		CUDA_TRY(cuDeviceGetUuid_v2, &uuid, device);
		if (!memcmp(&uuid, gpu->uuid, sizeof uuid))
			return NULL;
	}
	gpu_id_format(gpu, name);
	return error_new(ERR_DRIVER,
			 "cudalived cannot see the program's GPU (%s); use --method suspend", name);
}
