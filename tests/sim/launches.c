/* The driver API: launches, streams and graphs of one kernel. A launch waits for its turn. */
#include <string.h>

#include "contexts.h"
#include "stubs.h"

struct launch {
	struct CUfunc_st function;
	unsigned blocks, dynamic_shared;
	uint8_t bank[BANK_SIZE];
};

struct CUstream_st {
	bool capturing, urgent;
	struct launch captured;
	unsigned ruined; /* its context's count, when the capture began */
	struct {
		void *to, *from;
		size_t size;
	} copy; /* one that waits for its turn */
};

struct CUevent_st {
	uint32_t device;
	uint64_t last_grid;
};

static uint64_t last_id;
static atomic_uint draining;

/* The machine must be locked. */
static struct grid *free_slot(CUstream stream)
{
	struct grid *slot = NULL;
	for (struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++) {
		/* As on hardware, what ran during an attach holds back later work in every stream.
		 */
		if (grid->id && (grid->stream == stream || grid->predates_attach))
			return NULL;
		if (!grid->id)
			slot = grid;
	}
	return slot;
}

static CUresult sticky_error(void)
{
	if (!machine->fault.delivered)
		return CUDA_SUCCESS;
	return machine->fault.exception == CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION
		       ? CUDA_ERROR_ILLEGAL_INSTRUCTION
		       : CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult submit(const struct launch *launch, CUstream stream)
{
	/* A debugger sees every launch, which is slow, and never ends once the debugger has died.
	 */
	for (unsigned number = ++machine->launches_announced;
	     machine->phase == ATTACHED && machine->launches_seen < number;)
		machine_pause();
	for (struct grid *grid = NULL; !grid;) {
		if (sticky_error())
			return sticky_error();
		machine_lock();
		if (!draining && (grid = free_slot(stream))) {
			memset(grid, 0, sizeof *grid);
			grid->id = ++last_id;
			grid->device = launch->function.device;
			grid->stream = stream;
			grid->urgent = stream && stream->urgent;
			memcpy(grid->bank, launch->bank, BANK_SIZE);
			memcpy(grid->banks, launch->function.banks, sizeof grid->banks);
			grid->entry = launch->function.address;
			grid->blocks = launch->blocks;
			grid->registers = launch->function.registers;
			grid->shared_size = launch->function.static_shared + launch->dynamic_shared;
			/* A launch may ask for more than its kernel uses. */
			grid->shared_size =
				grid->shared_size < MOST_SHARED ? grid->shared_size : MOST_SHARED;
			machine->can_print |= launch->function.prints;
		}
		machine_unlock();
		if (!grid)
			machine_pause();
	}
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
	static struct CUevent_st events[16];
	static atomic_size_t count;
	*phEvent = &events[count++ % 16];
	return Flags == CU_EVENT_DISABLE_TIMING ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

static struct CUevent_st mark(uint32_t device)
{
	machine_lock();
	struct CUevent_st event = { device, last_id };
	machine_unlock();
	return event;
}

/* As with the real driver, this ruins every capture that is open in the context. */
CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
	if (hCtx->captures->open) {
		hCtx->captures->ruined++;
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	}
	*hEvent = mark(hCtx->device);
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
	bool running = false;
	machine_lock();
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++)
		running |=
			grid->id && grid->id <= hEvent->last_grid && grid->device == hEvent->device;
	machine_unlock();
	return sticky_error() ? sticky_error() : running ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

void launches_drain(uint32_t device)
{
	draining++;
	for (struct CUevent_st event = mark(device); cuEventQuery(&event) == CUDA_ERROR_NOT_READY;)
		machine_pause();
	draining--;
}

CUresult cuStreamQuery(CUstream hStream)
{
	bool busy = false;
	machine_lock();
	if (hStream->copy.size && free_slot(hStream)) {
		memcpy(hStream->copy.to, hStream->copy.from, hStream->copy.size);
		hStream->copy.size = 0;
	}
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++)
		busy |= hStream->copy.size || (grid->id && grid->stream == hStream);
	machine_unlock();
	return sticky_error() ? sticky_error() : busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

/* It is made at a query of its stream. */
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
	hStream->copy.to = gpu_resolve(dst, ByteCount);
	hStream->copy.from = gpu_resolve(src, ByteCount);
	hStream->copy.size = hStream->copy.to && hStream->copy.from ? ByteCount : 0;
	return hStream->copy.size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static void fill_bank(struct launch *launch)
{
	uint32_t shape[] = { 1, 1, 1, launch->blocks, 1, 1 };
	memcpy(launch->bank, shape, sizeof shape);
	memcpy(launch->bank + 0x20,
	       (uint64_t[]){ LOCAL_BASE, STACK_TOP - machine->has_services * SERVICE_STACK },
	       2 * sizeof(uint64_t));
	memcpy(launch->bank + 0x2c, &launch->dynamic_shared, sizeof launch->dynamic_shared);
	memcpy(launch->bank + 0xd0, &launch->function.banks[3], sizeof(uint64_t));
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
			unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
			unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
			void **kernelParams, void **extra)
{
	if (hStream && hStream->urgent && step_fails("urgent launch"))
		return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
	if (!blockDimX || gridDimY * gridDimZ * blockDimY * blockDimZ != 1 ||
	    sharedMemBytes > 48 << 10 || extra)
		return CUDA_ERROR_NOT_SUPPORTED;
	struct launch launch = { *f, gridDimX, sharedMemBytes };
	fill_bank(&launch);
	for (size_t i = 0; i < f->parameter_count; i++)
		memcpy(launch.bank + PARAMETER_BASE + i * sizeof(uint64_t), kernelParams[i],
		       sizeof(uint64_t));
	if (!hStream || !hStream->capturing)
		return submit(&launch, hStream);
	hStream->captured = launch;
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
			  void **extra)
{
	return cuLaunchKernel(f, config->gridDimX, config->gridDimY, config->gridDimZ,
			      config->blockDimX, config->blockDimY, config->blockDimZ,
			      config->sharedMemBytes, config->hStream, kernelParams, extra);
}

CUresult cuStreamDestroy_v2(CUstream hStream)
{
	return hStream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS;) {
		machine_lock();
		bool running = grid->id && grid->stream == hStream && !sticky_error();
		machine_unlock();
		if (running)
			machine_pause();
		else
			grid++;
	}
	return sticky_error();
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
	static struct CUstream_st streams[64];
	static atomic_size_t count;
	size_t index = count++;
	if (index >= 64 || Flags != CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_NOT_SUPPORTED;
	*phStream = &streams[index];
	return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
	if (sticky_error())
		return sticky_error();
	*leastPriority = 0;
	*greatestPriority = -1;
	return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned int flags, int priority)
{
	CUresult result = cuStreamCreate(phStream, flags);
	if (!result)
		(*phStream)->urgent = priority < 0;
	return result;
}

static CUresult do_cuStreamBeginCapture_v2(CUstream hStream, CUstreamCaptureMode mode)
{
	(void)mode;
	hStream->capturing = true;
	hStream->ruined = current_context()->captures->ruined;
	current_context()->captures->open++;
	return CUDA_SUCCESS;
}
STUB(cuStreamBeginCapture_v2);

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
	hStream->capturing = false;
	current_context()->captures->open--;
	*phGraph = (CUgraph)&hStream->captured;
	return hStream->ruined == current_context()->captures->ruined
		       ? CUDA_SUCCESS
		       : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
				     unsigned long long flags)
{
	*phGraphExec = (CUgraphExec)hGraph;
	return flags ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
	return submit((struct launch *)hGraphExec, hStream);
}
