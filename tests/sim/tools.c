/* The one place for a profiler, as far as the agent uses it. */
#include "driver/tools.h"

#include <string.h>

#include "contexts.h"

static tools_callback *_Atomic subscriber;
static atomic_uint enabled;

static int subscribe(uint32_t *ret, tools_callback *callback, void *context)
{
	if (subscriber || context || step_fails("subscribe"))
		return CUDA_ERROR_ALREADY_ACQUIRED;
	subscriber = callback;
	*ret = 1;
	return CUDA_SUCCESS;
}

static int unsubscribe(uint32_t subscription)
{
	enabled = 0;
	subscriber = NULL;
	return subscription != 1 || step_fails("unsubscribe");
}

static int enable(uint32_t on, uint32_t subscription, int domain, int event)
{
	if (on && domain == TOOLS_RESOURCES && !step_fails("enable"))
		enabled |= 1U << event;
	return subscription != 1;
}

void tools_tell(int event)
{
	tools_callback *callback = subscriber;
	if (callback && enabled >> event & 1)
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
