#include "agent/hooks/recording.h"

#include <sys/mman.h>

/*
 * The agent's thread stops waiting for queued work, and so for CUPTI, long before LONGEST_WAIT_MS.
 */
enum { LONGEST_WAIT_MS = 20000, SLOTS = 2 * MOST_RECORDED_KERNELS };
#define POLL_MS 0.05

struct recording recording = { .lock = PTHREAD_MUTEX_INITIALIZER };

static atomic_uint entered;
static atomic_bool is_closed;

bool recording_open(const struct recording_order *order)
{
	void *tables = mmap(NULL, sizeof *recording.tables, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (tables == MAP_FAILED)
		return false;
	recording_close();
	pthread_mutex_lock(&recording.lock);
	recording.tables = tables;
	recording.order = *order;
	pthread_mutex_unlock(&recording.lock);
	recording.seen = recording.untimed = 0;
	recording.interruption = NULL;
	return true;
}

void recording_close(void)
{
	pthread_mutex_lock(&recording.lock);
	for (size_t i = 0; i < recording.kernel_count; i++)
		free((void *)recording.tables->kernels[i].name);
	if (recording.tables)
		munmap(recording.tables, sizeof *recording.tables);
	recording.tables = NULL;
	recording.kernel_count = recording.launch_count = 0;
	pthread_mutex_unlock(&recording.lock);
}

bool recording_exclude(double timeout_ms)
{
	is_closed = true;
	for (double until = now_ms() + timeout_ms; entered; sleep_ms(POLL_MS))
		if (now_ms() > until)
			return false;
	return true;
}

void recording_admit(void)
{
	is_closed = false;
}

/* A thread increments `entered` before it reads is_closed. The agent uses the opposite order. */
void recording_enter(void)
{
	entered++;
	for (double since = 0; SELDOM(is_closed) && !signals.is_forked; entered++) {
		since = since ? since : now_ms();
		if (now_ms() > since + LONGEST_WAIT_MS)
			break;
		entered--;
		sleep_ms(POLL_MS);
	}
}

void recording_leave(void)
{
	entered--;
}

void recording_interrupt(const char *reason)
{
	if (recording_source() != SOURCE_CUPTI)
		return;
	atomic_compare_exchange_strong(&recording.interruption, &(const char *){ NULL }, reason);
	for (double until = now_ms() + LONGEST_WAIT_MS;
	     recording_source() == SOURCE_CUPTI && recording.interruption && now_ms() < until;)
		sleep_ms(POLL_MS);
}

void recording_enter_without_cupti(const char *reason)
{
	double until = 0;
	for (recording_enter(); recording_source() == SOURCE_CUPTI; recording_enter()) {
		until = until ? until : now_ms() + LONGEST_WAIT_MS;
		if (now_ms() > until)
			break;
		recording_leave();
		recording_interrupt(reason);
	}
}

static size_t hash_name(const char *name)
{
	uint64_t hash = 0;
	while (*name)
		hash = (hash ^ (uint8_t)*name++) * UINT64_C(0x100000001b3);
	return hash >> 24;
}

static bool same_shape(const struct recorded_kernel *one, const struct recorded_kernel *other)
{
	return one->dynamic_shared == other->dynamic_shared &&
	       !memcmp(one->block, other->block, sizeof one->block);
}

/* Register counts are not compared, since CUPTI's count is not always the function's. */
static bool looks_alike(const struct recorded_kernel *one, const struct recorded_kernel *other)
{
	return same_shape(one, other) && one->device == other->device &&
	       !strcmp((const char *)one->name, (const char *)other->name);
}

static bool is_same(const struct recorded_kernel *one, const struct recorded_kernel *other)
{
	return one->kernel == other->kernel && one->module_number == other->module_number &&
	       same_shape(one, other);
}

/*
 * Returns the hash slot of a matching kernel, or a free slot. A slot holds an index plus 1. This
 * function and the next three need the lock.
 */
static uint32_t *slot_of(uint32_t *slots, size_t hash, const struct recorded_kernel *facts,
			 bool (*matches)(const struct recorded_kernel *,
					 const struct recorded_kernel *))
{
	for (hash %= SLOTS; slots[hash]; hash = (hash + 1) % SLOTS)
		if (matches(&recording.tables->kernels[slots[hash] - 1], facts))
			break;
	return &slots[hash];
}

static uint32_t *slot_by_handle(const struct recorded_kernel *facts)
{
	return slot_of(recording.tables->by_handle, facts->kernel / CACHE_LINE, facts, is_same);
}

static uint32_t *slot_by_name(const struct recorded_kernel *facts)
{
	return slot_of(recording.tables->by_name, hash_name((const char *)facts->name), facts,
		       looks_alike);
}

static uint32_t add(struct recorded_kernel facts)
{
	struct recorded_kernel *kernels = recording.tables->kernels;
	uint32_t *named = slot_by_name(&facts);
	if (recording.kernel_count == MOST_RECORDED_KERNELS ||
	    !(facts.name = (uintptr_t)strdup((const char *)facts.name)))
		return NO_KERNEL;
	if (*named && kernels[*named - 1].function)
		facts.has_namesake = kernels[*named - 1].has_namesake = true;
	facts.first_namesake = facts.has_namesake ? *named - 1 : recording.kernel_count;
	kernels[recording.kernel_count++] = facts;
	if (!facts.has_namesake)
		*named = recording.kernel_count;
	if (facts.kernel)
		*slot_by_handle(&facts) = recording.kernel_count;
	return recording.kernel_count - 1;
}

static void describe(CUcontext context, struct recorded_kernel *facts)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	CUfunction kernel = (CUfunction)facts->kernel;
	int threads = (int)(facts->block[0] * facts->block[1] * facts->block[2]), blocks = 0,
	    most = 0;
	const char *name = "";
	CUdevice device = 0;
	bool is_pushed = !cuda.cuCtxPushCurrent_v2(context);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	cuda.cuFuncGetName(&name, kernel);
	cuda.cuCtxGetDevice(&device);
	cuda.cuDeviceGetAttribute(&most, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
				  device);
	cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads,
							 facts->dynamic_shared);
	facts->registers = function_attribute(kernel, CU_FUNC_ATTRIBUTE_NUM_REGS);
	facts->static_shared = function_attribute(kernel, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	if (is_pushed)
		cuda.cuCtxPopCurrent_v2(&context);
	facts->name = (uintptr_t)name;
	facts->device = (uint32_t)device;
	facts->resident_threads =
		(uint32_t)(blocks * ((threads + WARP_SIZE - 1) / WARP_SIZE) * WARP_SIZE);
	facts->most_threads = (uint32_t)most;
}

/* Returns the kernel's index. With `is_described`, an unknown kernel is added. */
static uint32_t find(const struct recorded_kernel *facts, bool is_described)
{
	pthread_mutex_lock(&recording.lock);
	uint32_t index = recording.tables ? *slot_by_handle(facts) - 1 : NO_KERNEL;
	if (index == NO_KERNEL && recording.tables && is_described)
		index = add(*facts);
	pthread_mutex_unlock(&recording.lock);
	return index;
}

uint32_t recording_kernel(const struct function *function, CUfunction kernel,
			  const uint32_t block[3], uint32_t dynamic_shared)
{
	struct recorded_kernel facts = { (uintptr_t)function->identity.handle, (uintptr_t)kernel,
					 .module_number = function->identity.module_number,
					 .dynamic_shared = dynamic_shared,
					 .block = { block[0], block[1], block[2] } };
	uint32_t index = find(&facts, false);
	if (index != NO_KERNEL)
		return index;
	describe(function->identity.context, &facts);
	return find(&facts, true);
}

uint32_t recording_kernel_like(const struct recorded_kernel *facts)
{
	uint64_t wanted = recording.order.function;
	pthread_mutex_lock(&recording.lock);
	uint32_t index = recording.tables ? *slot_by_name(facts) - 1 : NO_KERNEL;
	if (index == NO_KERNEL && recording.tables && !wanted)
		index = add(*facts);
	if (index != NO_KERNEL && wanted && recording.tables->kernels[index].function != wanted)
		index = NO_KERNEL;
	pthread_mutex_unlock(&recording.lock);
	return index;
}

void recording_add(const struct recorded_launch *launch)
{
	pthread_mutex_lock(&recording.lock);
	if (launch->kernel < recording.kernel_count &&
	    recording.launch_count < MOST_RECORDED_LAUNCHES)
		recording.tables->launches[recording.launch_count++] = *launch;
	pthread_mutex_unlock(&recording.lock);
}
