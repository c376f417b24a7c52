/* The few calls of the CUDA driver API that cudalive makes, found at run time. */
#pragma once

#include <cuda.h>

#include "wire/wire.h"

/* clang-format off */
#define CUDA_CALLS(X) \
	X(cuInit) X(cuGetErrorName) X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName) \
	X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) \
	X(cuLinkCreate_v2) X(cuLinkAddData_v2) X(cuLinkComplete) X(cuLinkDestroy) \
	X(cuModuleLoadData) X(cuModuleGetFunction) X(cuLaunchKernel) X(cuStreamSynchronize) \
	X(cuMemAlloc_v2) X(cuMemcpyDtoH_v2) X(cuCtxGetId) X(cuDevicePrimaryCtxGetState) \
	X(cuDevicePrimaryCtxRelease_v2) X(cuCtxGetStreamPriorityRange) X(cuStreamCreateWithPriority) \
	X(cuMemsetD8Async) X(cuMemHostRegister_v2) X(cuMemHostGetDevicePointer_v2) \
	X(cuThreadExchangeStreamCaptureMode) X(cuFuncGetModule) X(cuModuleUnload) X(cuDeviceGetUuid_v2)
/* clang-format on */

extern struct cuda_calls {
#define X(name) __typeof__(name) *(name);
	CUDA_CALLS(X)
#undef X
} cuda;

#define CUDA_TRY(name, ...) TRY(cuda_error(cuda.name(__VA_ARGS__), #name))

/* Loads the library and initialises CUDA, once. */
struct error *cuda_load(void);

struct error *cuda_error(CUresult result, const char *call);

/* The number that this process has for the GPU. */
struct error *cuda_find_device(const struct gpu_id *gpu, int *ret);
