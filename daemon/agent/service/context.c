#include "agent/service/context.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "agent/hooks/gates.h"
#include "agent/hooks/pause.h"
#include "cuda/kernels.h"

enum { MOST_CONTEXTS = 256 };

static struct context contexts[MOST_CONTEXTS];

struct error *context_set_current(uint64_t handle)
{
	int lowest, highest;
	CUDA_TRY(cuCtxSetCurrent, (CUcontext)(uintptr_t)handle);
	/* Of the calls that give a context's sticky error, this one waits for no lock and no work.
	 */
	CUresult sticky = cuda.cuCtxGetStreamPriorityRange(&lowest, &highest);
	return sticky ? error_new(ERR_FAULTED, "%s", result_name(sticky)) : NULL;
}

/* The mailbox is the agent's own mapping, since a device reset would unmap the driver's memory. */
static struct error *map_mailbox(struct context *context)
{
	void *memory = mmap(NULL, sizeof *context->mailbox, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return decline("the program has no memory to spare");
	madvise(memory, sizeof *context->mailbox, MADV_DONTFORK);
	CUresult result = cuda.cuMemHostRegister_v2(memory, sizeof *context->mailbox,
						    CU_MEMHOSTREGISTER_DEVICEMAP);
	if (result)
		munmap(memory, sizeof *context->mailbox);
	else
		context->mailbox = memory;
	return cuda_error(result, "cuMemHostRegister");
}

bool context_owns(uint64_t address)
{
	for (size_t i = 0; i < MOST_CONTEXTS; i++)
		if (contexts[i].mailbox &&
		    address - (uintptr_t)contexts[i].mailbox < sizeof(struct mailbox))
			return true;
	return false;
}

/* Creates the context's stream, event and mailbox, resuming after any earlier failure. */
static struct error *furnish(struct context *context)
{
	CUdevice device;
	int lowest, highest;
	CUDA_TRY(cuCtxGetDevice, &device);
	CUDA_TRY(cuDeviceGetAttribute, &context->sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
		 device);
	CUDA_TRY(cuDeviceGetAttribute, &context->threads_per_sm,
		 CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
	CUDA_TRY(cuCtxGetStreamPriorityRange, &lowest, &highest);
	if (!context->stream)
		CUDA_TRY(cuStreamCreateWithPriority, &context->stream, CU_STREAM_NON_BLOCKING,
			 highest);
	if (!context->mark)
		CUDA_TRY(cuEventCreate, &context->mark, CU_EVENT_DISABLE_TIMING);
	if (!context->mailbox)
		TRY(map_mailbox(context));
	CUDA_TRY(cuMemHostGetDevicePointer_v2, &context->last.mailbox, context->mailbox, 0);
	return NULL;
}

static void forget(struct context *context)
{
	if (context->mailbox)
		munmap(context->mailbox, sizeof *context->mailbox);
	free(context->compiled.data);
}

struct error *context_enter(uint64_t handle, struct context **ret)
{
	CUcontext wanted = (CUcontext)(uintptr_t)handle;
	struct context *context = contexts;
	unsigned long long id;
	TRY(context_set_current(handle));
	CUDA_TRY(cuCtxGetId, wanted, &id);
	while (context->handle && context->handle != wanted)
		if (++context == contexts + MOST_CONTEXTS)
			return decline("the program has had too many contexts");
	/* A device reset leaves the context's handle valid, but none of the handles made in it. */
	if (!context->handle || context->id != id) {
		forget(context);
		*context = (struct context){ wanted, id };
	}
	*ret = context;
	if (context->last.mailbox)
		return NULL;
	pause_schedule();
	struct error *err = furnish(context);
	pause_cancel();
	return err;
}

bool context_await(const struct context *context, double timeout_ms)
{
	double start = now_ms();
	CUresult result;
	while ((result = cuda.cuStreamQuery(context->stream)) == CUDA_ERROR_NOT_READY &&
	       now_ms() < start + timeout_ms)
		if (now_ms() > start + CHANNEL_SPIN_MS)
			sleep_ms(0.05);
	return !result;
}

static struct error *mark_unless_capturing(const struct context *context, uint64_t capture_count,
					   uint64_t *ret)
{
	uint32_t open;
	struct iovec own = { &open, sizeof open }, drivers = { (void *)capture_count, sizeof open };
	TRY(gate_close(GATE_CAPTURES));
	if (process_vm_readv(getpid(), &own, 1, &drivers, 1, 0) != sizeof open)
		return decline("the agent cannot see whether the program is capturing a graph");
	if (!open)
		CUDA_TRY(cuCtxRecordEvent, context->handle, context->mark);
	*ret = !open;
	return NULL;
}

struct error *context_mark(const struct context *context, uint64_t capture_count, uint64_t *ret)
{
	struct error *err = mark_unless_capturing(context, capture_count, ret);
	gate_open(GATE_CAPTURES);
	return err;
}

bool context_has_passed(const struct context *context)
{
	return cuda.cuEventQuery(context->mark) != CUDA_ERROR_NOT_READY;
}

static void drop(struct bytes *cubin)
{
	free(cubin->data);
	*cubin = (struct bytes){ 0 };
}

struct error *context_compile(struct context *context, uint64_t *ret)
{
	struct bytes *cubin = &context->compiled;
	*ret = context->kernel != NULL;
	if (*ret || cubin->data)
		return NULL;
	struct error *err = kernel_make_agent(cubin);
	if (err)
		drop(cubin);
	return err;
}

static struct error *load(struct context *context)
{
	struct bytes *cubin = &context->compiled;
	if (!cubin->data)
		return decline("the program has reset its GPU");
	if (!context->last.state)
		CUDA_TRY(cuMemAlloc_v2, &context->last.state, 2 * KERNEL_STATE_SIZE);
	context->last.state += -context->last.state % KERNEL_STATE_SIZE;
	if (!context->last.ticket)
		CUDA_TRY(cuMemsetD32Async, context->last.state, 0,
			 KERNEL_STATE_SIZE / sizeof(uint32_t), context->stream);
	TRY(kernel_load(cubin, AGENT_KERNEL, &context->kernel));
	drop(cubin);
	/*
	 * An unload that began before the hooks were installed was not counted. It has ended now.
	 */
	gate_unloads()->ended++;
	return NULL;
}

struct error *context_load(struct context *context)
{
	pause_schedule();
	struct error *err = load(context);
	pause_cancel();
	return err;
}
