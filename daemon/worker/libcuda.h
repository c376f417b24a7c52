/* The worker's own copy of the driver library, loaded at run time. */
#pragma once

#include <cudadebugger.h>

#include "base/error.h"

/* The first revision of the debugger API that has readWarpResources. */
enum { WARP_RESOURCES_REVISION = 152 };

struct api_version {
	uint32_t major, minor, revision;
};

struct error *libcuda_load(void);

/* Returns the lower of the header's and the driver's API version. Needs libcuda_load(). */
struct error *libcuda_api_version(struct api_version *ret);

void *libcuda_symbol(const char *name);
const char *libcuda_base(void);
const char *libcuda_path(void);

/* Turns a debugger API result into an error. Returns NULL for CUDBG_SUCCESS. */
struct error *api_error(CUDBGResult result, const char *call);
