#include "agent/unloads.h"

#include <pthread.h>

#include "agent/detour.h"
#include "gpu/kernels.h"

/* clang-format off */
#define ENDINGS(X) \
	X(0, "cuModuleUnload") X(1, "cuLibraryUnload") X(2, "cuCtxDetach") \
	X(3, "cuCtxDestroy") X(4, "cuCtxDestroy_v2") \
	X(5, "cuDevicePrimaryCtxReset") X(6, "cuDevicePrimaryCtxReset_v2") \
	X(7, "cuDevicePrimaryCtxRelease") X(8, "cuDevicePrimaryCtxRelease_v2")
/* clang-format on */

static int pass_on(size_t index, uintptr_t argument);

#define X(index, name)                                                                             \
	static int ending_##index(uintptr_t argument)                                              \
	{                                                                                          \
		return pass_on(index, argument);                                                   \
	}
ENDINGS(X)
#undef X

static struct detour detours[] = {
#define X(index, name) { name, ending_##index },
	ENDINGS(X)
#undef X
};

/* Longer than the agent waits for a kernel that may write. */
enum { LONGEST_WAIT_S = 3 };

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER; /* the agent has it while it works */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the watcher */
static struct channel *watcher;
static atomic_uint under_way;
static unsigned own_count;
static _Atomic pid_t home; /* a forked child has the detours, and no channel */
static _Atomic pthread_t holder;

/* Both the start and the end count, since the daemon may list the modules between them. */
static void count(int step)
{
	pthread_mutex_lock(&lock);
	under_way += step;
	if (watcher) {
		watcher->unloading = under_way;
		watcher->unloads++;
	}
	pthread_mutex_unlock(&lock);
}

static int pass_on(size_t index, uintptr_t argument)
{
	bool own = holder == pthread_self();
	if (own)
		own_count++;
	if (own || getpid() != home)
		return detours[index].original(argument);
	count(1);
	/* An agent that is stuck in the driver must not hang the program. */
	if (!pthread_mutex_timedlock(
		    &gate, &(struct timespec){ .tv_sec = time(NULL) + 1 + LONGEST_WAIT_S }))
		pthread_mutex_unlock(&gate);
	int result = detours[index].original(argument);
	count(-1);
	return result;
}

struct error *unloads_watch(struct channel *channel)
{
	TRY(cuda_load());
	home = getpid();
	for (size_t i = 0; i < ARRAY_SIZE(detours); i++)
		if (!detour_lay(&detours[i]))
			return error_new(ERR_NO_FAST_ROUTE,
					 "this driver has no known way to tell the agent of %s",
					 detours[i].name);
	pthread_mutex_lock(&lock);
	watcher = channel;
	pthread_mutex_unlock(&lock);
	return NULL;
}

void unloads_leave(const struct channel *channel)
{
	pthread_mutex_lock(&lock);
	if (watcher == channel)
		watcher = NULL;
	pthread_mutex_unlock(&lock);
}

struct error *unloads_hold(void)
{
	pthread_mutex_lock(&gate);
	holder = pthread_self();
	for (size_t i = 0; i < ARRAY_SIZE(detours); i++)
		if (!detour_is_intact(&detours[i]))
			return decline("another tool hides unloaded modules from the agent");
	return under_way ? decline("the program is unloading a module") : NULL;
}

void unloads_release(void)
{
	holder = 0;
	pthread_mutex_unlock(&gate);
}

struct error *unloads_prove(void)
{
	CUfunction kernel;
	CUmodule module;
	TRY(kernel_load_sample(&kernel));
	CUDA_TRY(cuFuncGetModule, &module, kernel);
	own_count = 0;
	CUDA_TRY(cuModuleUnload, module);
	return own_count ? NULL : decline("the driver does not tell the agent of unloaded modules");
}
