/* The driver API: streams, events and capture. Work waits for its turn in the call that adds it. */
#include <string.h>

#include "launches.h"
#include "pool.h"
#include "stubs.h"

/* It waits for the grids with these ids. */
struct CUevent_st {
	uint32_t device;
	uint64_t first_grid, last_grid;
	uint64_t recorded_ns;
};

static struct pool streams = POOL(struct CUstream_st, 16), events = POOL(struct CUevent_st, 16);
static uint64_t last_id;
static atomic_uint draining;

CUstream stream_behind(CUstream handle)
{
	static struct CUstream_st legacy;
	static _Thread_local struct CUstream_st own;
	if (!handle || handle == CU_STREAM_LEGACY)
		return &legacy;
	if (handle != CU_STREAM_PER_THREAD && handle->ruined == POISON)
		misuse("a stream that has been destroyed");
	return handle == CU_STREAM_PER_THREAD ? &own : handle;
}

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

CUresult sticky_error(void)
{
	if (!machine->fault.delivered)
		return CUDA_SUCCESS;
	return machine->fault.exception == CUDBG_EXCEPTION_WARP_ILLEGAL_INSTRUCTION
		       ? CUDA_ERROR_ILLEGAL_INSTRUCTION
		       : CUDA_ERROR_ILLEGAL_ADDRESS;
}

struct grid *stream_next_grid(CUstream stream)
{
	for (; !sticky_error(); machine_pause()) {
		machine_lock();
		struct grid *grid = draining ? NULL : free_slot(stream);
		if (grid) {
			memset(grid, 0, sizeof *grid);
			grid->id = ++last_id;
			grid->stream = stream;
			grid->urgent = stream->urgent;
			return grid;
		}
		machine_unlock();
	}
	return NULL;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
	if (Flags & ~(unsigned)CU_EVENT_DISABLE_TIMING)
		return CUDA_ERROR_NOT_SUPPORTED;
	*phEvent = pool_take(&events);
	return CUDA_SUCCESS;
}

static CUevent live_event(CUevent event)
{
	if (event->device == POISON)
		misuse("an event that has been destroyed");
	return event;
}

CUresult cuEventDestroy_v2(CUevent hEvent)
{
	if (!hEvent)
		return CUDA_ERROR_INVALID_HANDLE;
	pool_give(&events, live_event(hEvent));
	return CUDA_SUCCESS;
}

static struct CUevent_st mark(uint32_t device)
{
	machine_lock();
	struct CUevent_st event = { device, 0, last_id };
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
	*live_event(hEvent) = mark(hCtx->device);
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
	/* It can only be stalled. */
	step_fails("cuEventRecord");
	CUstream stream = stream_behind(hStream);
	if (stream->captured)
		return CUDA_ERROR_NOT_SUPPORTED;
	machine_lock();
	*live_event(hEvent) = (struct CUevent_st){ 0 };
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++)
		if (grid->id && grid->stream == stream)
			*hEvent = (struct CUevent_st){ grid->device, grid->id, grid->id };
	hEvent->recorded_ns = machine_ns();
	machine_unlock();
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
	live_event(hEvent);
	machine_lock();
	bool running = machine->stalled_ns && hEvent->recorded_ns > machine->stalled_ns;
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++)
		running |= grid->id && grid->id >= hEvent->first_grid &&
			   grid->id <= hEvent->last_grid && grid->device == hEvent->device;
	machine_unlock();
	return sticky_error() ? sticky_error() : running ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
	for (struct CUevent_st event = *hEvent; cuEventQuery(&event) == CUDA_ERROR_NOT_READY;)
		machine_pause();
	return sticky_error();
}

static uint64_t time_of(CUevent event)
{
	return event->last_grid ? machine->ends[event->last_grid % KEPT_ENDS] : event->recorded_ns;
}

CUresult cuEventElapsedTime_v2(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
	CUresult result = cuEventQuery(hStart);
	if (result || (result = cuEventQuery(hEnd)))
		return result;
	*pMilliseconds = (float)(int64_t)(time_of(hEnd) - time_of(hStart)) / 1e6F;
	return hStart->recorded_ns && hEnd->recorded_ns ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult grid_await(uint64_t id)
{
	for (uint32_t device = 0; device < machine->device_count; device++)
		cuEventSynchronize(&(struct CUevent_st){ device, id, id });
	return sticky_error();
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags)
{
	return Flags || stream_behind(hStream)->captured ? CUDA_ERROR_NOT_SUPPORTED
							 : cuEventSynchronize(hEvent);
}

void launches_drain(uint32_t device)
{
	draining++;
	struct CUevent_st event = mark(device);
	cuEventSynchronize(&event);
	draining--;
}

CUresult cuStreamQuery(CUstream hStream)
{
	CUstream stream = stream_behind(hStream);
	bool busy = false;
	machine_lock();
	if (stream->copy.size && machine_ns() >= stream->copy.due_ns && free_slot(stream)) {
		memcpy(stream->copy.to, stream->copy.from, stream->copy.size);
		stream->copy.size = 0;
	}
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS; grid++)
		busy |= stream->copy.size || (grid->id && grid->stream == stream);
	machine_unlock();
	return sticky_error() ? sticky_error() : busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

/* It is made at a query of its stream. */
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
	CUstream stream = stream_behind(hStream);
	stream->copy.due_ns = step_fails("prompt copy") ? machine_ns() + UINT64_C(2500000000) : 0;
	stream->copy.to = gpu_resolve(dst, ByteCount);
	stream->copy.from = gpu_resolve(src, ByteCount);
	stream->copy.size = stream->copy.to && stream->copy.from ? ByteCount : 0;
	return stream->copy.size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static void *call_back(void *argument)
{
	CUstream stream = argument;
	while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
		machine_pause();
	stream->callback(stream, sticky_error(), NULL);
	return NULL;
}

CUresult cuStreamAddCallback(CUstream hStream, CUstreamCallback callback, void *userData,
			     unsigned int flags)
{
	pthread_t thread;
	stream_behind(hStream)->callback = callback;
	if (userData || flags || pthread_create(&thread, NULL, call_back, stream_behind(hStream)))
		return CUDA_ERROR_NOT_SUPPORTED;
	pthread_detach(thread);
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	CUstream stream = stream_behind(hStream);
	for (const struct grid *grid = machine->grids; grid < machine->grids + MOST_GRIDS;) {
		machine_lock();
		bool running = grid->id && grid->stream == stream && !sticky_error();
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
	if (Flags != CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_NOT_SUPPORTED;
	*phStream = pool_take(&streams);
	(*phStream)->context = current_context();
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream hStream)
{
	if (!stream_behind(hStream)->context)
		return CUDA_ERROR_INVALID_HANDLE;
	pool_give(&streams, hStream);
	return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
	*pctx = stream_behind(hStream)->context;
	if (!*pctx)
		cuCtxGetCurrent(pctx);
	return *pctx ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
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
	CUstream stream = stream_behind(hStream);
	(void)mode;
	if (stream->captured)
		return CUDA_ERROR_ILLEGAL_STATE;
	stream->ruined = current_context()->captures->ruined;
	current_context()->captures->open++;
	return cuGraphCreate(&stream->captured, 0);
}
STUB(cuStreamBeginCapture_v2);

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
	*captureStatus = stream_behind(hStream)->captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE
							  : CU_STREAM_CAPTURE_STATUS_NONE;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
	CUstream stream = stream_behind(hStream);
	*phGraph = stream->captured;
	if (!stream->captured)
		return CUDA_ERROR_ILLEGAL_STATE;
	stream->captured = NULL;
	current_context()->captures->open--;
	return stream->ruined == current_context()->captures->ruined
		       ? CUDA_SUCCESS
		       : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}
