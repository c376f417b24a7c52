#include "agent/modules.h"

#include <pthread.h>

#include "agent/detour.h"
#include "cuda/kernels.h"

/* clang-format off */
#define UNLOADERS(X) \
	X(0, "cuModuleUnload") X(1, "cuLibraryUnload") X(2, "cuCtxDetach") \
	X(3, "cuCtxDestroy") X(4, "cuCtxDestroy_v2") X(5, "cuGreenCtxDestroy") \
	X(6, "cuDevicePrimaryCtxReset") X(7, "cuDevicePrimaryCtxReset_v2") \
	X(8, "cuDevicePrimaryCtxRelease") X(9, "cuDevicePrimaryCtxRelease_v2")
#define LOADERS(X) \
	X(10, "cuModuleLoad") X(11, "cuModuleLoadData") X(12, "cuModuleLoadDataEx") \
	X(13, "cuModuleLoadFatBinary") X(14, "cuLibraryLoadData") X(15, "cuLibraryLoadFromFile")
/* clang-format on */

static int unload(size_t index, const struct arguments *arguments);
static int load(size_t index, const struct arguments *arguments);

#define X(index, name) DETOUR_HOOK(hook_##index, unload, index)
UNLOADERS(X)
#undef X
#define X(index, name) DETOUR_HOOK(hook_##index, load, index)
LOADERS(X)
#undef X

static struct detour detours[] = {
#define X(index, name) [index] = { name, hook_##index },
	UNLOADERS(X) LOADERS(X)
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
static void count_unload(int step)
{
	pthread_mutex_lock(&lock);
	under_way += step;
	if (watcher) {
		watcher->unloading = under_way;
		watcher->unloads++;
	}
	pthread_mutex_unlock(&lock);
}

static void count_load(void)
{
	pthread_mutex_lock(&lock);
	if (watcher)
		watcher->loads++;
	pthread_mutex_unlock(&lock);
}

static bool is_programs_call(void)
{
	return holder != pthread_self() && getpid() == home;
}

static int unload(size_t index, const struct arguments *arguments)
{
	if (holder == pthread_self())
		own_count++;
	if (!is_programs_call())
		return detour_pass_on(&detours[index], arguments);
	count_unload(1);
	/* An agent that is stuck in the driver must not hang the program. */
	if (!pthread_mutex_timedlock(
		    &gate, &(struct timespec){ .tv_sec = time(NULL) + 1 + LONGEST_WAIT_S }))
		pthread_mutex_unlock(&gate);
	int result = detour_pass_on(&detours[index], arguments);
	count_unload(-1);
	return result;
}

/* No kernel of the module can run before the call returns, so only its end counts. */
static int load(size_t index, const struct arguments *arguments)
{
	int result = detour_pass_on(&detours[index], arguments);
	if (is_programs_call())
		count_load();
	return result;
}

struct error *modules_watch(struct channel *channel)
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

void modules_leave(const struct channel *channel)
{
	pthread_mutex_lock(&lock);
	if (watcher == channel)
		watcher = NULL;
	pthread_mutex_unlock(&lock);
}

struct error *modules_hold(void)
{
	pthread_mutex_lock(&gate);
	holder = pthread_self();
	for (size_t i = 0; i < ARRAY_SIZE(detours); i++)
		if (!detour_is_intact(&detours[i]))
			return decline("another tool hides changes of modules from the agent");
	return under_way ? decline("the program is unloading a module") : NULL;
}

void modules_release(void)
{
	holder = 0;
	pthread_mutex_unlock(&gate);
}

struct error *modules_prove(void)
{
	CUfunction kernel;
	CUmodule module;
	TRY(kernel_load_sample(&kernel));
	CUDA_TRY(cuFuncGetModule, &module, kernel);
	own_count = 0;
	CUDA_TRY(cuModuleUnload, module);
	return own_count ? NULL : decline("the driver does not tell the agent of unloaded modules");
}
