#include "agent/unloads.h"

#include <pthread.h>

#include "driver/tools.h"
#include "gpu/kernels.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct channel *watcher;
static const struct tools_table *tools; /* while subscribed */
static uint32_t subscription;
static pid_t home; /* a forked child has the subscription, and no channel */
static _Thread_local unsigned *own_events;

static void on_event(void *unused, int domain, int event, const void *details)
{
	(void)unused, (void)domain, (void)details;
	if (getpid() != home)
		return;
	if (own_events) {
		*own_events |= 1U << (event == TOOLS_UNLOADED);
		return;
	}
	pthread_mutex_lock(&lock);
	if (watcher) {
		watcher->unloading += event == TOOLS_UNLOADING ? 1 : -(watcher->unloading > 0);
		watcher->unloads++;
	}
	pthread_mutex_unlock(&lock);
}

static void set_watcher(struct channel *channel)
{
	pthread_mutex_lock(&lock);
	watcher = channel;
	pthread_mutex_unlock(&lock);
}

static struct error *cannot_watch(void)
{
	return decline("this driver does not tell the agent of unloaded modules");
}

struct error *unloads_watch(struct channel *channel)
{
	const struct tools_table *table = NULL;
	TRY(cuda_load());
	home = getpid();
	set_watcher(channel);
	if (tools)
		return NULL;
	if (cuda.cuGetExportTable((const void **)&table, &(CUuuid){ TOOLS_TABLE_ID }) ||
	    table->size < sizeof *table)
		return cannot_watch();
	if (table->subscribe(&subscription, on_event, NULL))
		return decline("the program has a profiler, and the driver "
			       "takes either that or the agent");
	tools = table;
	return tools->enable(true, subscription, TOOLS_RESOURCES, TOOLS_UNLOADED) ||
			       tools->enable(true, subscription, TOOLS_RESOURCES, TOOLS_UNLOADING)
		       ? cannot_watch()
		       : NULL;
}

void unloads_leave(const struct channel *channel)
{
	if (watcher != channel)
		return;
	if (tools)
		tools->unsubscribe(subscription);
	tools = NULL;
	set_watcher(NULL);
}

struct error *unloads_prove(void)
{
	CUfunction kernel;
	CUmodule module;
	unsigned events = 0;
	TRY(kernel_load_sample(&kernel));
	CUDA_TRY(cuFuncGetModule, &module, kernel);
	own_events = &events;
	cuda.cuModuleUnload(module);
	own_events = NULL;
	return events == 3 ? NULL : cannot_watch();
}

bool unloads_hold(const struct channel *channel)
{
	pthread_mutex_lock(&lock);
	return watcher == channel && !channel->unloading &&
	       channel->unloads == channel->unloads_known;
}

void unloads_release(void)
{
	pthread_mutex_unlock(&lock);
}
