#include "agent/hooks/frees.h"

#include "agent/hooks/detour.h"
#include "agent/hooks/functions.h"

/* clang-format off */
#define HOOKS(X) \
	X(cuMemFree_v2, pass_free) X(cuMemFreeHost, pass_free) X(cuMemHostUnregister, pass_free) \
	X(cuMemFreeAsync, free_in_stream) X(cuMemFreeAsync_ptsz, free_in_stream)
/* clang-format on */

#define POLL_MS 0.05

enum hook {
#define X(name, handler) HOOK_##name,
	HOOKS(X)
#undef X
		HOOK_COUNT
};

static struct detour hooks[HOOK_COUNT];
static atomic_uint under_way;
static atomic_bool is_stopped;

static struct {
	pthread_mutex_t lock;
	const struct span *regions;
	_Atomic size_t count;
	CUevent event;
} guard = { PTHREAD_MUTEX_INITIALIZER };

/* A free increments under_way before it reads is_stopped. frees_stop() uses the opposite order. */
static void enter(void)
{
	for (under_way++; is_stopped && !signals.is_forked; under_way++) {
		under_way--;
		sleep_ms(POLL_MS);
	}
}

void frees_leave(void)
{
	under_way--;
}

static bool has_ended(CUevent event)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	CUresult result = cuda.cuEventQuery(event);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	return result != CUDA_ERROR_NOT_READY;
}

/*
 * Whether a capture's copy may still read the range. If so, `stream`, if given, is made to wait for
 * the copy.
 */
static bool meets_guard(uint64_t address, uint64_t size, const CUstream *stream)
{
	bool meets = false;
	if (!guard.count || signals.is_forked)
		return false;
	pthread_mutex_lock(&guard.lock);
	for (size_t i = 0; i < guard.count; i++)
		meets |= address < guard.regions[i].end && guard.regions[i].start < address + size;
	meets = meets && !has_ended(guard.event);
	if (meets && stream)
		cuda.cuStreamWaitEvent(*stream, guard.event, 0);
	pthread_mutex_unlock(&guard.lock);
	return meets;
}

void frees_enter_unmap(uint64_t address, uint64_t size)
{
	enter();
	while (meets_guard(address, size, NULL))
		sleep_ms(POLL_MS);
}

static int pass_free(size_t index, const struct arguments *arguments)
{
	enter();
	int result = detour_pass_on(&hooks[index], arguments);
	frees_leave();
	return result;
}

/* A region may start anywhere in the allocation, whose size the call does not give. */
static int free_in_stream(size_t index, const struct arguments *arguments)
{
	CUstream stream = (CUstream)arguments->values[1];
	if (!stream && index == HOOK_cuMemFreeAsync_ptsz)
		stream = CU_STREAM_PER_THREAD;
	enter();
	size_t size = 0;
	if (guard.count && !signals.is_forked && !is_capturing(stream) &&
	    !cuda.cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
					arguments->values[0]))
		meets_guard(arguments->values[0], size, &stream);
	int result = detour_pass_on(&hooks[index], arguments);
	frees_leave();
	return result;
}

#define X(name, handler) DETOUR_HOOK(hook_##name, handler, HOOK_##name)
HOOKS(X)
#undef X

static struct detour hooks[HOOK_COUNT] = {
#define X(name, handler) { #name, hook_##name },
	HOOKS(X)
#undef X
};

const char *frees_lay(void)
{
	return detours_lay(hooks, HOOK_COUNT);
}

bool frees_stop(void)
{
	is_stopped = true;
	if (under_way)
		is_stopped = false;
	return is_stopped;
}

void frees_resume(void)
{
	is_stopped = false;
}

void frees_guard(const struct span *regions, size_t count, CUevent event)
{
	pthread_mutex_lock(&guard.lock);
	guard.regions = regions;
	guard.event = event;
	guard.count = count;
	pthread_mutex_unlock(&guard.lock);
}

void frees_unguard(void)
{
	frees_guard(NULL, 0, NULL);
}
