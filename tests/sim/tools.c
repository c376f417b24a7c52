/* The one callback for tools. A profiler keeps it for good, and so does the debugger. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "contexts.h"
#include "wire/tools_table.h"

static void *_Atomic subscriber;

static int subscribe(uint32_t *ret, void *callback, void *context)
{
	*ret = 1;
	return !context && atomic_compare_exchange_strong(&subscriber, &(void *){ NULL }, callback)
		       ? CUDA_SUCCESS
		       : CUDA_ERROR_UNKNOWN;
}

bool tools_take(void *callback)
{
	return !subscribe(&(uint32_t){ 0 }, callback, NULL);
}

bool tools_belong_to(void *callback)
{
	return subscriber == callback;
}

static int unsubscribe(uint32_t subscription)
{
	subscriber = subscription == 1 ? NULL : subscriber;
	return subscription == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static void *load_debugger(void *unused)
{
	(void)unused;
	return dlopen("libcudadebugger.so.1", RTLD_NOW);
}

bool tools_admit_debugger(void)
{
	/* The real driver, too, loads it on a thread of its own, which no tracer of the caller
	 * sees. */
	pthread_t loader;
	void *library;
	if (pthread_create(&loader, NULL, load_debugger, NULL) || pthread_join(loader, &library))
		abort();
	void *own = library ? dlsym(library, "describe_module") : NULL;
	tools_take(own);
	void (*start_up)(void) = library ? dlsym(library, "register_exit_handlers") : NULL;
	if (start_up)
		start_up();
	step_fails("debugger library loaded");
	return subscriber == own;
}

CUresult cuGetExportTable(const void **ppExportTable, const CUuuid *pExportTableId)
{
	static const struct tools_table table = { sizeof table, .subscribe = subscribe,
						  unsubscribe };
	*ppExportTable = &table;
	return memcmp(pExportTableId, TOOLS_TABLE_ID, sizeof *pExportTableId) != 0
		       ? CUDA_ERROR_INVALID_VALUE
		       : CUDA_SUCCESS;
}
