#include "agent/device.h"

#include <sys/mman.h>

#include "agent/kernel.h"
#include "agent/modules.h"
#include "cuda/kernels.h"

/* One warp for each of an SM's four schedulers. */
enum { SWEEPERS = 128, GRACE_MS = 2000 };

/* Nothing here is ever freed, since that would wait for the program's kernels. */
static struct device {
	struct gpu_id gpu;
	CUcontext context;
	unsigned long long context_id;
	CUstream stream;
	CUfunction kernel, straight;
	int sm_count, threads_per_sm;
	struct mailbox *mailbox;
	struct errand errand; /* the last one */
} devices[WIRE_MAX_DEVICES];
static size_t device_count;

static struct device *find_device(const struct gpu_id *gpu)
{
	for (size_t i = 0; i < device_count; i++)
		if (!memcmp(devices[i].gpu.uuid, gpu->uuid, sizeof gpu->uuid))
			return &devices[i];
	return NULL;
}

/* A reset of the GPU leaves the context's handle valid, and none of the others. */
static bool enter(const struct device *device)
{
	unsigned long long id;
	return !cuda.cuCtxSetCurrent(device->context) && !cuda.cuCtxGetId(device->context, &id) &&
	       id == device->context_id;
}

static struct error *take_context(struct device *device)
{
	CUdevice handle;
	unsigned flags;
	int ordinal, active;
	TRY(cuda_find_device(&device->gpu, &ordinal));
	CUDA_TRY(cuDeviceGet, &handle, ordinal);
	CUDA_TRY(cuDevicePrimaryCtxGetState, handle, &flags, &active);
	if (!active)
		return decline("the program does not use the GPU's primary context");
	CUDA_TRY(cuDeviceGetAttribute, &device->sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
		 handle);
	CUDA_TRY(cuDeviceGetAttribute, &device->threads_per_sm,
		 CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, handle);
	CUDA_TRY(cuDevicePrimaryCtxRetain, &device->context, handle);
	/* It is to end when the program lets go of it. */
	CUDA_TRY(cuDevicePrimaryCtxRelease_v2, handle);
	CUDA_TRY(cuCtxSetCurrent, device->context);
	CUDA_TRY(cuCtxGetId, device->context, &device->context_id);
	return NULL;
}

static struct error *equip(struct device *device)
{
	int lowest, highest;
	CUDA_TRY(cuCtxGetStreamPriorityRange, &lowest, &highest);
	CUDA_TRY(cuStreamCreateWithPriority, &device->stream, CU_STREAM_NON_BLOCKING, highest);
	TRY(kernel_load_agent(&device->kernel));
	CUDA_TRY(cuMemAlloc_v2, &device->errand.state, KERNEL_STATE_SIZE);
	CUDA_TRY(cuMemsetD8Async, device->errand.state, 0, KERNEL_STATE_SIZE, device->stream);
	/* Not the driver's memory, which a reset would unmap under us. */
	device->mailbox = mmap(NULL, sizeof *device->mailbox, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (device->mailbox == MAP_FAILED)
		return decline("the program has no memory to spare");
	madvise(device->mailbox, sizeof *device->mailbox, MADV_DONTFORK);
	CUDA_TRY(cuMemHostRegister_v2, device->mailbox, sizeof *device->mailbox,
		 CU_MEMHOSTREGISTER_DEVICEMAP);
	CUDA_TRY(cuMemHostGetDevicePointer_v2, &device->errand.mailbox, device->mailbox, 0);
	return NULL;
}

static struct error *start(const struct gpu_id *gpu)
{
	struct device *known = find_device(gpu), fresh = { *gpu };
	TRY(cuda_load());
	/* In any other mode, these calls would end a capture that the program is making. */
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	CUDA_TRY(cuThreadExchangeStreamCaptureMode, &mode);
	if (known && enter(known))
		return NULL;
	TRY(take_context(&fresh));
	TRY(modules_prove());
	TRY(equip(&fresh));
	*(known ? known : &devices[device_count++ % WIRE_MAX_DEVICES]) = fresh;
	return NULL;
}

/* 0 while the last launch has not told. */
static enum outcome outcome_of(const struct device *device)
{
	uint64_t told = device->mailbox->outcome;
	return told / OUTCOME_LIMIT == device->errand.ticket ? told % OUTCOME_LIMIT : 0;
}

static enum outcome await_outcome(const struct device *device, double timeout_ms)
{
	double start = now_ms();
	while (!outcome_of(device) && now_ms() < start + timeout_ms)
		if (now_ms() > start + CHANNEL_SPIN_MS)
			sleep_ms(0.05);
	return outcome_of(device);
}

static struct error *launch(struct device *device, const struct channel *channel)
{
	bool writing = channel->op == CHANNEL_WRITE;
	struct errand next = { device->errand.mailbox,	  device->errand.state,
			       device->errand.ticket + 1, channel->patience_ms * UINT64_C(1000000),
			       channel->word_count,	  channel->changed,
			       writing ? SWEEPERS : 0 };
	int blocks = writing ? device->sm_count * (device->threads_per_sm / KERNEL_THREADS) : 1;
	memcpy(device->mailbox->words, channel->words,
	       channel->word_count * sizeof *channel->words);
	CUDA_TRY(cuLaunchKernel, device->kernel, (unsigned)blocks, 1, 1, KERNEL_THREADS, 1, 1, 0,
		 device->stream,
		 (void *[]){ &next.mailbox, &next.state, &next.ticket, &next.patience_ns,
			     &next.word_count, &next.changed, &next.sweepers },
		 NULL);
	device->errand = next;
	return NULL;
}

static struct error *judge(enum outcome outcome, const struct channel *channel)
{
	if (!outcome && channel->changed)
		return error_new(
			ERR_STATE_UNKNOWN,
			"the agent's kernel has not ended, so all or none of the change is "
			"in place; cudaliv patches tells which");
	if (outcome == OUTCOME_DONE || (outcome == OUTCOME_DIFFERS && channel->op == CHANNEL_READ))
		return NULL;
	return decline(outcome == OUTCOME_DIFFERS  ? "the code is no longer what was last seen"
		       : outcome == OUTCOME_UNDONE ? "the agent's write did not read back"
						   : "the program's blocks did not end in time");
}

static struct error *see_through(const struct device *device, struct channel *channel)
{
	struct mailbox *mailbox = device->mailbox;
	uint64_t ticket = device->errand.ticket;
	/* Only now, since the launch may have outlasted an unload's wait, or the daemon's. */
	bool going = (!channel->word_count || channel->unloads == channel->unloads_known) &&
		     atomic_compare_exchange_strong(
			     &channel->claim, &(enum channel_claim){ CLAIM_OPEN }, CLAIM_TAKEN);
	mailbox->verdict = 2 * ticket + !going;
	if (!going)
		return decline("the program has unloaded a module");
	if (!await_outcome(device, channel->patience_ms)) {
		mailbox->verdict = 2 * ticket + 1;
		if (mailbox->started != ticket)
			return decline("the GPU did not start the agent's kernel in time");
	}
	return judge(await_outcome(device, GRACE_MS), channel);
}

static struct error *run(struct device *device, struct channel *channel)
{
	if (device->errand.ticket && !await_outcome(device, CHANNEL_SPIN_MS))
		return decline("the GPU has not yet started the agent's last kernel");
	TRY(launch(device, channel));
	TRY(see_through(device, channel));
	if (channel->op == CHANNEL_READ)
		memcpy(channel->words, device->mailbox->words,
		       channel->word_count * sizeof *channel->words);
	return NULL;
}

static struct error *serve(struct channel *channel)
{
	if (channel->op == CHANNEL_START)
		return start(&channel->gpu);
	struct device *device = find_device(&channel->gpu);
	if (!device || !enter(device))
		return decline("the agent has no context on that GPU; run cudaliv attach --fast");
	if (channel->op == CHANNEL_READ || channel->op == CHANNEL_WRITE)
		return run(device, channel);
	if (!device->straight)
		TRY(kernel_load_straight(device->sm_count, &device->straight));
	return channel->op == CHANNEL_STRAIGHT
		       ? kernel_run(device->straight, device->sm_count, device->stream, 0)
		       : NULL;
}

struct error *device_serve(struct channel *channel)
{
	if (channel->op == CHANNEL_WATCH)
		return modules_watch(channel);
	struct error *err = modules_hold();
	if (!err)
		err = serve(channel);
	modules_release();
	return err;
}
