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
