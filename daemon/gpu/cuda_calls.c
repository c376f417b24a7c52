#include "gpu/cuda_calls.h"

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
	static void *library;
	if (library)
		return NULL;
	if (!(library = dlopen("libcuda.so.1", RTLD_NOW)))
		return error_new(ERR_NO_DRIVER, "no NVIDIA driver was found; run cudaliv doctor");
#define X(name)                                                                                    \
	if (!(cuda.name = dlsym(library, #name)))                                                  \
		return error_new(ERR_NO_DRIVER, "the driver lacks " #name "; run cudaliv doctor");
	CUDA_CALLS(X)
#undef X
	CUDA_TRY(cuInit, 0);
	return NULL;
}

struct error *cuda_find_device(struct pci_place place, int *ret)
{
	int count;
	CUDA_TRY(cuDeviceGetCount, &count);
	for (*ret = 0; *ret < MIN(count, WIRE_MAX_DEVICES); ++*ret) {
		CUdevice device;
		int bus, slot;
		CUDA_TRY(cuDeviceGet, &device, *ret);
		CUDA_TRY(cuDeviceGetAttribute, &bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device);
		CUDA_TRY(cuDeviceGetAttribute, &slot, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, device);
		if (count == 1 || ((uint32_t)bus == place.bus && (uint32_t)slot == place.device))
			return NULL;
	}
	return error_new(
		ERR_DRIVER,
		"cudalived cannot see the program's GPU (PCI %02x:%02x); use --method suspend",
		place.bus, place.device);
}
