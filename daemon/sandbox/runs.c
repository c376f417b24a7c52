#include "sandbox/runs.h"

#include <poll.h>
#include <sys/mman.h>

#include "cuda/kernels.h"
#include "wire/channel.h"

/* A round launches each kernel REPEATS times in each cache state. The shortest time counts. */
enum { REPEATS = 2, LAUNCHES = REPEATS * CACHE_STATES * SLOT_EMPTY };

/* A round's last two events have no launch between them, and so measure the events' overhead. */
enum { ROUND_EVENTS = 2 * (LAUNCHES + 1) };
enum { SCRUBBING_THREADS = 1024, SCRUBS_PER_SM = 4 };
enum { SLICE_MS = 50 };

/*
 * Overwrites shared memory. A kernel that lacks a barrier could otherwise read the right values
 * that the last run left there.
 */
static const char scrubber_ptx[] = PTX_HEADER
	".extern .shared .b8 all[];\n"
	".visible .entry cudalive_scrub(.param .u32 each) {\n"
	".reg .b32 at, end, size, base; .reg .pred more;\n"
	"ld.param.u32 size, [each]; mov.u32 base, all; mov.u32 at, %tid.x;\n"
	"mad.lo.u32 at, at, size, base; add.u32 end, at, size;\n"
	"next: .pragma \"nounroll\"; st.volatile.shared.u8 [at], 255; add.u32 at, at, 1;\n"
	"setp.lt.u32 more, at, end; @more bra next; ret; }\n";

static struct error *load_scrubber(struct kernel *ret)
{
	CLEANUP(bytes_free) struct bytes cubin = { 0 };
	TRY(kernel_compile(scrubber_ptx, true, &cubin));
	TRY(kernel_load(&cubin, "cudalive_scrub", &ret->function));
	uint32_t size = (uint32_t)function_allow_shared(ret->function),
		 each = size / SCRUBBING_THREADS;
	uint32_t blocks = SCRUBS_PER_SM *
			  (uint32_t)device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
	ret->launch = (struct launch_facts){ { blocks, 1, 1, SCRUBBING_THREADS, 1, 1, size } };
	ret->arguments = bytes_copy(&each, sizeof each);
	return NULL;
}

struct error *runner_open(struct runner *runner)
{
	size_t size = MAX(runner->capture.size, CAPTURE_PAGE);
	space_claim(&runner->capture);
	runner->shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, SANDBOX_MEMORY_FD, 0);
	if (runner->shared == MAP_FAILED)
		return error_new(ERR_LIMIT, "the host has no memory for the sandbox; free some");
	TRY(space_open(&runner->capture));
	DRIVER_TRY(cuDeviceGetUuid_v2, (CUuuid *)runner->gpu.uuid, 0);
	runner->filler_size = MAX(2 * (size_t)device_attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
				  sizeof(uint32_t));
	DRIVER_TRY(cuMemHostRegister_v2, runner->shared, size, CU_MEMHOSTREGISTER_DEVICEMAP);
	DRIVER_TRY(cuMemAlloc_v2, &runner->start, size);
	DRIVER_TRY(cuMemAlloc_v2, &runner->filler, runner->filler_size);
	DRIVER_TRY(cuStreamCreateWithPriority, &runner->stream, CU_STREAM_NON_BLOCKING, 0);
	DRIVER_TRY(cuStreamCreateWithPriority, &runner->idle_stream, CU_STREAM_NON_BLOCKING, 0);
	DRIVER_TRY(cuEventCreate, &runner->heartbeat, 0);
	return load_scrubber(&runner->scrubber);
}

struct error *runner_set(struct runner *runner, struct span span)
{
	if (span.start < span.end)
		DRIVER_TRY(cuMemcpyHtoDAsync_v2, runner->start + span.start,
			   runner->shared + span.start, span.end - span.start, runner->stream);
	DRIVER_TRY(cuStreamSynchronize, runner->stream);
	return NULL;
}

static CUresult restore(const struct runner *runner, struct span span)
{
	const struct capture *capture = &runner->capture;
	for (const struct area *area = capture->areas; area < capture->areas + capture->area_count;
	     area++) {
		uint64_t start = MAX(span.start, area->offset),
			 end = MIN(span.end, area->offset + area->size);
		if (start < end)
			CUDA_CHECK(cuda.cuMemcpyDtoDAsync_v2(area->address + start - area->offset,
							     runner->start + start, end - start,
							     runner->stream));
	}
	return CUDA_SUCCESS;
}

static struct error *make_events(struct runner *runner, size_t count)
{
	while (runner->event_count < count)
		DRIVER_TRY(cuEventCreate, APPEND(runner->events, runner->event_count), 0);
	return NULL;
}

static CUresult start_between(const struct runner *runner, const struct kernel *kernel,
			      const CUevent *events)
{
	CUDA_CHECK(kernel_take_variables(kernel, runner->stream));
	CUDA_CHECK(cuda.cuEventRecord(events[0], runner->stream));
	if (kernel->function)
		CUDA_CHECK(kernel_start(kernel, runner->stream));
	return cuda.cuEventRecord(events[1], runner->stream);
}

static bool daemon_has_left(void)
{
	return poll(&(struct pollfd){ SANDBOX_SOCKET_FD, POLLRDHUP }, 1, 0) > 0;
}

static CUresult await(CUevent event, double timeout_ms)
{
	double start = now_ms();
	CUresult result;
	while ((result = cuda.cuEventQuery(event)) == CUDA_ERROR_NOT_READY &&
	       now_ms() < start + timeout_ms && !daemon_has_left())
		if (now_ms() > start + CHANNEL_SPIN_MS)
			sleep_ms(0.05);
	return result;
}

static struct error *await_turn(CUevent event, uint32_t limit_ms, CUresult *ret)
{
	*ret = await(event, 2. * CHANNEL_STALLS_MS + limit_ms);
	return *ret == CUDA_ERROR_NOT_READY
		       ? error_new(ERR_TIMEOUT, "the GPU is stalled or busy, and has not run the "
						"sandbox's work; try again")
		       : NULL;
}

/*
 * Another process's debugger, or the driver's handling of a fault, can stall the whole GPU for
 * seconds. A stall is not a hang, so the time limit is spent in slices. After each slice, a
 * heartbeat event waits out any stall.
 */
static struct error *await_end(const struct runner *runner, CUevent event, uint32_t limit_ms,
			       CUresult *ret)
{
	for (uint32_t left = limit_ms;; left -= MIN(left, SLICE_MS)) {
		*ret = await(event, MIN(left, SLICE_MS));
		if (*ret != CUDA_ERROR_NOT_READY || !left || daemon_has_left())
			return NULL;
		if (!(*ret = cuda.cuEventRecord(runner->heartbeat, runner->idle_stream)))
			TRY(await_turn(runner->heartbeat, 0, ret));
		if (*ret)
			return NULL;
	}
}

static struct error *await_launch(const struct runner *runner, const CUevent *events,
				  uint32_t limit_ms, struct sandbox_reply *reply, double *us)
{
	float ms = 0;
	CUresult result;
	TRY(await_turn(events[0], limit_ms, &result));
	if (!result)
		TRY(await_end(runner, events[1], limit_ms, &result));
	if (!result)
		result = cuda.cuEventElapsedTime_v2(&ms, events[0], events[1]);
	*us = ms * 1e3;
	reply->end = !result ? RUN_ENDED : result == CUDA_ERROR_NOT_READY ? RUN_HUNG : RUN_FAULTED;
	snprintf(reply->text, sizeof reply->text, "%s", result_name(result));
	return NULL;
}

/* A call also fails when a kernel before it has faulted. */
static void note_failure(const struct runner *runner, CUresult result, struct sandbox_reply *reply)
{
	CUresult sticky = cuda.cuStreamQuery(runner->stream);
	reply->end = sticky && sticky != CUDA_ERROR_NOT_READY ? RUN_FAULTED : RUN_REFUSED;
	snprintf(reply->text, sizeof reply->text, "%s", result_name(result));
}

struct error *runner_run(struct runner *runner, const struct sandbox_request *request,
			 struct sandbox_reply *reply)
{
	const struct capture *capture = &runner->capture;
	const struct kernel *kernel = request->slot < SLOT_EMPTY ? &runner->kernels[request->slot]
								 : &(struct kernel){ 0 };
	TRY(make_events(runner, 2));
	TRY(driver_error(restore(runner, (struct span){ 0, capture->size }), "cuMemcpy"));
	TRY(driver_error(kernel_start(&runner->scrubber, runner->stream), "cuLaunchKernel"));
	CUresult result = start_between(runner, kernel, runner->events);
	if (result)
		note_failure(runner, result, reply);
	else
		TRY(await_launch(runner, runner->events, request->limit_ms, reply,
				 &reply->elapsed_us));
	if (reply->end)
		return NULL;
	result = kernel_give_variables(kernel, runner->stream);
	for (const struct area *area = capture->areas;
	     !result && area < capture->areas + capture->area_count; area++)
		result = cuda.cuMemcpyDtoHAsync_v2(runner->shared + area->offset, area->address,
						   area->size, runner->stream);
	if (result || (result = cuda.cuStreamSynchronize(runner->stream)))
		note_failure(runner, result, reply);
	return NULL;
}

/* Returns the slot that launch `index` of a round runs. The kernels take turns to go first. */
static enum slot slot_at(size_t index, size_t round)
{
	return (index / ((size_t)CACHE_STATES * REPEATS) + round) % SLOT_EMPTY;
}

/* The cold launches come first, so a warm one finds the cache as its own kernel has left it. */
static enum cache_state cache_at(size_t index)
{
	return index / REPEATS % CACHE_STATES ? CACHE_WARM : CACHE_COLD;
}

/* The filler also lets the host queue the launches behind it before the GPU gets to them. */
static CUresult queue_round(const struct runner *runner, const struct sandbox_request *request,
			    size_t round)
{
	for (size_t i = 0; i < LAUNCHES; i++) {
		for (size_t j = 0; j < request->span_count; j++)
			CUDA_CHECK(restore(runner, request->spans[j]));
		if (cache_at(i) == CACHE_COLD)
			CUDA_CHECK(cuda.cuMemsetD32Async(runner->filler, 0,
							 runner->filler_size / sizeof(uint32_t),
							 runner->stream));
		CUDA_CHECK(start_between(runner, &runner->kernels[slot_at(i, round)],
					 runner->events + round * ROUND_EVENTS + 2 * i));
	}
	return start_between(runner, &(struct kernel){ 0 },
			     runner->events + (round + 1) * ROUND_EVENTS - 2);
}

static struct error *read_round(const struct runner *runner, uint32_t limit_ms, size_t round,
				struct sandbox_reply *reply)
{
	for (size_t i = 0; !reply->end && i < LAUNCHES; i++) {
		double *least = &reply->times_us[round][slot_at(i, round)][cache_at(i)], us = 0;
		TRY(await_launch(runner, runner->events + round * ROUND_EVENTS + 2 * i, limit_ms,
				 reply, &us));
		*least = i % REPEATS ? MIN(*least, us) : us;
	}
	return reply->end ? NULL
			  : await_launch(runner, runner->events + (round + 1) * ROUND_EVENTS - 2,
					 limit_ms, reply, &reply->events_us[round]);
}

/* Few rounds are queued ahead, since a full queue would make a launch wait behind one that hangs.
 */
struct error *runner_time(struct runner *runner, const struct sandbox_request *request,
			  struct sandbox_reply *reply)
{
	enum { AHEAD = 4 };
	size_t rounds = MIN(request->rounds, MOST_ROUNDS), queued = 0;
	TRY(make_events(runner, rounds * ROUND_EVENTS));
	for (size_t round = 0; !reply->end && round < rounds; round++) {
		CUresult result = CUDA_SUCCESS;
		while (!result && queued < MIN(rounds, round + AHEAD))
			result = queue_round(runner, request, queued++);
		if (result)
			note_failure(runner, result, reply);
		else
			TRY(read_round(runner, request->limit_ms, round, reply));
	}
	return NULL;
}
