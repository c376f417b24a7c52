/*
 * The one place for a tool, which the debugger takes too. CUDASIM_DEBUGGER_LEAVES has it given up
 * at a detach, and CUDASIM_PROFILED has a profiler take it then.
 */
#include "driver/tools.h"

#include <dlfcn.h>
#include <string.h>

#include "contexts.h"

static tools_callback *_Atomic subscriber;
static atomic_uint enabled[TOOLS_UNLOADED + 1];

static int subscribe(uint32_t *ret, tools_callback *callback, void *context)
{
	if (subscriber || context)
		return CUDA_ERROR_ALREADY_ACQUIRED;
	subscriber = callback;
	*ret = 1;
	return CUDA_SUCCESS;
}

static int enable(uint32_t on, uint32_t subscription, int domain, int event)
{
	if (domain == TOOLS_RESOURCES && !step_fails("enable"))
		enabled[event] = on;
	return subscription != 1;
}

static int unsubscribe(uint32_t subscription)
{
	enabled[TOOLS_UNLOADING] = enabled[TOOLS_UNLOADED] = 0;
	subscriber = NULL;
	return subscription != 1;
}

static void profile(void *context, int domain, int event, const void *details)
{
	(void)context, (void)domain, (void)event, (void)details;
}

bool tools_admit_debugger(void)
{
	void *library = dlopen("libcudadebugger.so.1", RTLD_NOW);
	tools_callback *own = library ? dlsym(library, "take_unwanted_event") : NULL;
	if (!subscriber)
		subscriber = own;
	return subscriber == own;
}

void tools_dismiss_debugger(void)
{
	if (getenv("CUDASIM_DEBUGGER_LEAVES"))
		subscriber = NULL;
	if (getenv("CUDASIM_PROFILED"))
		subscriber = profile;
}

void tools_tell(int event)
{
	tools_callback *callback = subscriber;
	if (callback && enabled[event])
		callback(NULL, TOOLS_RESOURCES, event, NULL);
}

CUresult cuGetExportTable(const void **ppExportTable, const CUuuid *pExportTableId)
{
	static const struct tools_table table = { sizeof table, .subscribe = subscribe, unsubscribe,
						  .enable = enable };
	*ppExportTable = &table;
	return memcmp(pExportTableId, TOOLS_TABLE_ID, sizeof *pExportTableId) != 0
		       ? CUDA_ERROR_INVALID_VALUE
		       : CUDA_SUCCESS;
}
