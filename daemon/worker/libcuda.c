#include "worker/libcuda.h"

#include <dlfcn.h>
#include <unistd.h>

static void *library;
static Dl_info place;

struct error *libcuda_load(void)
{
	if (!library && !(library = dlopen("libcuda.so.1", RTLD_NOW)))
		return error_new(
			ERR_NO_DRIVER,
			"no NVIDIA driver was found (%s); install it, or start the container with "
			"its GPUs, or put the folder of libcuda.so.1 in cudalived's "
			"LD_LIBRARY_PATH",
			dlerror());
	void *entry = libcuda_symbol("cudbgGetAPI");
	if (!entry || !dladdr(entry, &place))
		return error_new(ERR_NO_DRIVER,
				 "the libcuda.so.1 that was found has no debugger interface, like "
				 "the toolkit's "
				 "stub; take its folder out of cudalived's LD_LIBRARY_PATH");
	/* Set before any debugger call, since the first one loads a library that may read it. */
	uint32_t *client = libcuda_symbol("cudbgApiClientPid");
	if (client)
		*client = (uint32_t)getpid();
	return NULL;
}

struct error *libcuda_api_version(struct api_version *ret)
{
	__typeof__(cudbgGetAPIVersion) *ask = libcuda_symbol("cudbgGetAPIVersion");
	if (!ask || ask(&ret->major, &ret->minor, &ret->revision) != CUDBG_SUCCESS)
		return error_new(
			ERR_NO_DEBUGGER,
			"the driver cannot load libcudadebugger.so.1, which containers often leave "
			"out; mount the host's copy beside %s, for cudalived and for the target",
			libcuda_path());
	if (ret->revision > CUDBG_API_VERSION_REVISION)
		*ret = (struct api_version){ CUDBG_API_VERSION_MAJOR, CUDBG_API_VERSION_MINOR,
					     CUDBG_API_VERSION_REVISION };
	/* The batched warp state and the exception calls came with CUDA 12.5. */
	if (ret->major * 100 + ret->minor < 1205)
		return error_new(ERR_NO_DRIVER,
				 "the driver's debugger interface is %u.%u; install a driver for "
				 "CUDA 12.5 or later",
				 ret->major, ret->minor);
	return NULL;
}

void *libcuda_symbol(const char *name)
{
	return dlsym(library, name);
}

const char *libcuda_base(void)
{
	return place.dli_fbase;
}

const char *libcuda_path(void)
{
	return place.dli_fname;
}

struct error *api_error(CUDBGResult result, const char *call)
{
	if (result == CUDBG_SUCCESS)
		return NULL;
	return error_new(
		ERR_DRIVER,
		"the driver's %s failed with %s; try again, then run cudaliv doctor --self-test",
		call, cudbgGetErrorString(result));
}
