#include "agent/service/cupti.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>

#include "agent/hooks/detour.h"
#include "wire/cupti.h"

enum { BUFFER_SIZE = 1 << 20 };

/* clang-format off */
#define CALLS(X) \
	X(cuptiSubscribe) X(cuptiUnsubscribe) X(cuptiActivityRegisterCallbacks) \
	X(cuptiActivityEnable) X(cuptiActivityDisable) X(cuptiActivityFlushAll) \
	X(cuptiActivityGetNextRecord) X(cuptiFinalize)
/* clang-format on */

static struct {
#define X(name) __typeof__(name) *(name);
	CALLS(X)
#undef X
} cupti;

/*
 * A finalized CUPTI keeps the driver's one callback for tools, and expects to have it when it is
 * used again. Meanwhile stand_in() replaces the callback, so that the agent and the worker can tell
 * that no tool uses it. At its first call, stand_in() restores CUPTI's callback.
 */
static driver_call *_Atomic *slot;
static driver_call *_Atomic finalized;

static int stand_in(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f,
		    uintptr_t g, uintptr_t h)
{
	atomic_compare_exchange_strong(slot, &(driver_call *){ stand_in }, finalized);
	return finalized(a, b, c, d, e, f, g, h);
}

static bool finalize(void)
{
	if (cupti.cuptiFinalize())
		return false;
	if (slot && *slot && *slot != stand_in) {
		finalized = *slot;
		*slot = stand_in;
	}
	return true;
}

static int copy_path(struct dl_phdr_info *loaded, size_t size, void *path)
{
	(void)size;
	return strstr(loaded->dlpi_name, "/libcupti.so") &&
	       snprintf(path, PATH_MAX, "%s", loaded->dlpi_name);
}

/* Two copies of CUPTI in one process can crash it, so the program's own copy is preferred. */
static void *open_library(const char *folders)
{
	char path[PATH_MAX];
	int version = 0;
	if (dl_iterate_phdr(copy_path, path))
		return dlopen(path, RTLD_NOW | RTLD_NOLOAD);
	cuda.cuDriverGetVersion(&version);
	snprintf(path, sizeof path, "libcupti.so.%d", version / 1000);
	void *handle = dlopen(path, RTLD_NOW);
	for (; !handle && *folders; folders += strlen(folders) + 1) {
		snprintf(path, sizeof path, "%s/libcupti.so.%d", folders, version / 1000);
		handle = dlopen(path, RTLD_NOW);
	}
	return handle;
}

static struct error *taken(void)
{
	return decline("a profiler or a debugger has had the driver's one callback for tools");
}

struct error *cupti_find(const struct recording_order *order)
{
	if (order->subscriber)
		slot = (void *)order->subscriber;
	if (slot && *slot && *slot != stand_in)
		return taken();
	if (cupti.cuptiFinalize)
		return NULL;
	void *handle = open_library(order->folders);
	if (!handle)
		return decline("neither the program nor the toolkit has CUPTI for this driver");
#define X(name)                                                                                    \
	if (!(cupti.name = dlsym(handle, #name)))                                                  \
		return decline("the program's CUPTI lacks " #name);
	CALLS(X)
#undef X
	return NULL;
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
	*buffer = malloc(BUFFER_SIZE);
	*size = *buffer ? BUFFER_SIZE : 0;
	*most_records = 0;
}

static void take_record(const struct cupti_kernel *record)
{
	const uint32_t *block = record->block, *grid = record->grid;
	if (record->kind != CUPTI_KIND_CONCURRENT_KERNEL || !record->name || !record->start ||
	    record->end < record->start)
		return;
	struct recorded_kernel facts = { .name = (uintptr_t)record->name,
					 .device = record->device,
					 .registers = record->registers,
					 .static_shared = record->static_shared,
					 .dynamic_shared = record->dynamic_shared,
					 .block = { block[0], block[1], block[2] } };
	recording_add(&(struct recorded_launch){ record->start,
						 record->end,
						 recording_kernel_like(&facts),
						 record->stream,
						 { grid[0], grid[1], grid[2] } });
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	(void)context, (void)stream, (void)size;
	for (struct cupti_kernel *record = NULL;
	     !cupti.cuptiActivityGetNextRecord(buffer, used, &record);)
		take_record(record);
	free(buffer);
}

static void ignore(void)
{
}

/* The agent does not stay subscribed, so that a profiler that starts meanwhile can take over. */
static bool is_free(void)
{
	void *subscriber;
	return !cupti.cuptiSubscribe(&subscriber, ignore, NULL) &&
	       !cupti.cuptiUnsubscribe(subscriber);
}

struct error *cupti_start(void)
{
	if (slot)
		atomic_compare_exchange_strong(slot, &(driver_call *){ stand_in }, finalized);
	if (!is_free())
		return taken();
	if (!cupti.cuptiActivityRegisterCallbacks(give_buffer, take_buffer) &&
	    !cupti.cuptiActivityEnable(CUPTI_KIND_CONCURRENT_KERNEL))
		return NULL;
	finalize();
	return decline("CUPTI does not trace kernels on this GPU");
}

bool cupti_stop(bool is_quiet)
{
	if (!is_free()) {
		recording.interruption = "the program has started its own profiler";
		return true;
	}
	cupti.cuptiActivityDisable(CUPTI_KIND_CONCURRENT_KERNEL);
	cupti.cuptiActivityFlushAll(is_quiet ? CUPTI_FLUSH_FORCED : 0);
	return is_quiet && finalize();
}
