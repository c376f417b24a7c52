#include "cuda/calls.h"

#include <dlfcn.h>

struct cuda_calls cuda;

const char *result_name(CUresult result)
{
	const char *name = NULL;
	cuda.cuGetErrorName(result, &name);
	return name ? name : "an unknown error";
}

uint32_t function_attribute(CUfunction function, CUfunction_attribute attribute)
{
	int value = 0;
	cuda.cuFuncGetAttribute(&value, attribute, function);
	return (uint32_t)value;
}

struct error *cuda_error(CUresult result, const char *call)
{
	if (result == CUDA_SUCCESS)
		return NULL;
	return error_new(ERR_DRIVER,
			 "cudalive cannot run its own kernels: %s gave %s; check that the GPU has "
			 "free memory and is not in exclusive mode",
			 call, result_name(result));
}

static CUresult unsupported(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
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
#define X(name)                                                                                    \
	if (!(cuda.name = dlsym(library, #name)))                                                  \
		cuda.name = (__typeof__(cuda.name))(void (*)(void))unsupported;
	CUDA_LAUNCH_CALLS(X)
#undef X
	CUDA_TRY(cuInit, 0);
	loaded = true;
	return NULL;
}

struct error *cuda_create_context(CUcontext *ret)
{
	CUdevice device;
	CUDA_TRY(cuCtxGetDevice, &device);
	CUDA_TRY(cuCtxCreate_v4, ret, NULL, 0, device);
	return NULL;
}
