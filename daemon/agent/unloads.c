#include "agent/unloads.h"

#include <pthread.h>

#include "agent/seat.h"
#include "gpu/kernels.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct channel *_Atomic watcher;
static pid_t home; /* a forked child has the subscription, and no channel */
static _Thread_local unsigned *own_events;

static void on_event(int event)
{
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

struct error *unloads_watch(struct channel *channel)
{
	TRY(cuda_load());
	home = getpid();
	set_watcher(channel);
	return NULL;
}

void unloads_take_seat(const struct tools_seat *seat)
{
	if (watcher)
		seat_take(seat, on_event);
	if (!watcher)
		seat_leave();
}

void unloads_leave(const struct channel *channel)
{
	if (watcher != channel)
		return;
	set_watcher(NULL);
	seat_leave();
}

struct error *unloads_prove(void)
{
	CUfunction kernel;
	CUmodule module;
	unsigned events = 0;
	if (!seat_is_ours())
		return decline("the program has a profiler, and the driver takes either that or "
			       "the agent");
	TRY(kernel_load_sample(&kernel));
	CUDA_TRY(cuFuncGetModule, &module, kernel);
	own_events = &events;
	cuda.cuModuleUnload(module);
	own_events = NULL;
	return events == 3 ? NULL
			   : decline("the driver does not tell the agent of unloaded modules");
}

bool unloads_hold(const struct channel *channel)
{
	pthread_mutex_lock(&lock);
	return watcher == channel && seat_is_ours() && !channel->unloading &&
	       channel->unloads == channel->unloads_known;
}

void unloads_release(void)
{
	pthread_mutex_unlock(&lock);
}
