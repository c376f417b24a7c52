#include "agent/service/recorder.h"

#include "agent/hooks/gates.h"
#include "agent/hooks/graphs.h"
#include "agent/hooks/laps.h"
#include "agent/hooks/pause.h"
#include "agent/service/cupti.h"
#include "cuda/executable.h"

enum { MOST_CONTEXTS = 64, LEAST_FREE_BYTES = 128 << 20 };
/* CUPTI is not started while queued work lasts longer than SHORT_WORK_MS. */
enum { SHORT_WORK_MS = 1000, LONG_WORK_MS = 3500, BREAK_MS = 20, RETRY_MS = 250 };
#define POLL_MS 0.02

static atomic_bool is_running;
static bool keeps_cupti;
static double ends_at;

static bool await_context(CUcontext context, double until_ms)
{
	CUevent event;
	const _Atomic uint32_t *captures = context_open_captures(context);
	if (captures && *captures)
		return false;
	/* A context that has not been retained, or that a fault has ended, has no work. */
	if (cuda.cuCtxSetCurrent(context) || cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING))
		return true;
	CUresult result = cuda.cuCtxRecordEvent(context, event);
	while (!result && (result = cuda.cuEventQuery(event)) == CUDA_ERROR_NOT_READY &&
	       now_ms() < until_ms) {
		result = CUDA_SUCCESS;
		sleep_ms(POLL_MS);
	}
	cuda.cuEventDestroy_v2(event);
	return result != CUDA_ERROR_NOT_READY;
}

/* Whether the work that is queued now, in any context, has ended in time. */
static bool await_work(double timeout_ms)
{
	CUcontext contexts[MOST_CONTEXTS];
	double until_ms = now_ms() + timeout_ms;
	size_t count = contexts_list(contexts, MOST_CONTEXTS);
	for (size_t i = 0; i < count; i++)
		if (!await_context(contexts[i], until_ms))
			return false;
	return count < MOST_CONTEXTS;
}

static void let_program_go(void)
{
	recording_admit();
	gate_open(GATE_UNLOADS);
}

/*
 * Blocks new launches and waits until no kernel runs. Call let_program_go() even after a failure.
 */
static bool quiet_gpu(double timeout_ms)
{
	double until_ms = now_ms() + timeout_ms;
	return !gate_close(GATE_UNLOADS) && recording_exclude(timeout_ms) &&
	       await_work(until_ms - now_ms());
}

static bool has_room(void)
{
	CUcontext contexts[MOST_CONTEXTS];
	for (size_t i = contexts_list(contexts, MOST_CONTEXTS), available, total; i--;)
		if (!cuda.cuCtxSetCurrent(contexts[i]) &&
		    !cuda.cuMemGetInfo_v2(&available, &total) && available < LEAST_FREE_BYTES)
			return false;
	return true;
}

static struct error *start_cupti(void)
{
	if (keeps_cupti || !graph_layout.inner)
		return decline("the agent cannot stop CUPTI safely in this program");
	TRY(cupti_find(&recording.order));
	/* The first wait blocks no launch, since a persistent kernel may be running. */
	bool is_brief = !gate_close(GATE_UNLOADS) && !gate_close(GATE_CAPTURES) &&
			await_work(SHORT_WORK_MS);
	gate_open(GATE_CAPTURES);
	if (is_brief && !has_room())
		return decline("the GPU has too little memory free for CUPTI");
	signals.recording = SOURCE_PENDING;
	if (!is_brief || !quiet_gpu(SHORT_WORK_MS))
		return decline("the program is capturing a graph, or its queued work takes long");
	pause_schedule();
	struct error *err = cupti_start();
	pause_cancel();
	return err;
}

struct error *recorder_start(const struct job *job)
{
	struct recording_order order;
	memcpy(&order, job->channel->bytes, sizeof order);
	memset(order.folders + sizeof order.folders - 2, 0, 2);
	recorder_drop();
	if (is_running)
		return decline("a thread of the program is stuck in a launch");
	if (!recording_open(&order))
		return decline("the program has no memory to spare");
	bool is_by_cupti = order.source == SOURCE_CUPTI;
	struct error *err = is_by_cupti ? start_cupti() : NULL;
	signals.recording = err ? SOURCE_NONE : is_by_cupti ? SOURCE_CUPTI : SOURCE_EVENTS;
	let_program_go();
	is_running = !err;
	ends_at = now_ms() + order.most_ms;
	return err;
}

/* A queued kernel may be waiting for a blocked launch, so launches resume between attempts. */
static void end_cupti(void)
{
	static const int timeouts_ms[] = { SHORT_WORK_MS / 4, SHORT_WORK_MS, LONG_WORK_MS };
	bool is_quiet = false;
	for (size_t i = 0; !is_quiet && i < ARRAY_SIZE(timeouts_ms); i++) {
		if (i) {
			let_program_go();
			sleep_ms(BREAK_MS);
		}
		is_quiet = quiet_gpu(timeouts_ms[i]);
	}
	pause_schedule();
	if (is_quiet)
		graphs_stop_timing(0);
	keeps_cupti = !cupti_stop(is_quiet);
	pause_cancel();
}

/*
 * Ends the recording. is_running stays set, with no source, while a program thread is in a launch.
 */
static void end(double patience_ms)
{
	if (signals.recording == SOURCE_CUPTI)
		end_cupti();
	signals.recording = SOURCE_NONE;
	is_running = !recording_exclude(patience_ms);
	recording_admit();
	/* A context must not be destroyed while its events are read. */
	is_running = is_running || gate_close(GATE_UNLOADS);
	if (!is_running) {
		double until_ms = now_ms() + LONG_WORK_MS;
		graphs_stop_timing(until_ms);
		laps_finish(until_ms);
	}
	gate_open(GATE_UNLOADS);
	ends_at = now_ms() + RETRY_MS;
}

bool recorder_is_running(void)
{
	return is_running;
}

void recorder_tend(void)
{
	bool is_done = recording.interruption || recording.seen >= recording.order.most_launches;
	if (is_running && (now_ms() >= ends_at || (signals.recording && is_done)))
		end(BREAK_MS);
}

void recorder_interrupt(const char *reason)
{
	if (signals.recording != SOURCE_CUPTI)
		return;
	recording.interruption = reason;
	end(BREAK_MS);
}

void recorder_drop(void)
{
	if (is_running)
		end(LONG_WORK_MS);
	if (!is_running)
		recording_close();
}

void recorder_report(const struct job *job)
{
	struct recording_report *report = (void *)job->channel->bytes;
	if (job->request.length == RECORDING_DROP)
		recorder_drop();
	else if (job->request.length == RECORDING_END && is_running)
		end(LONG_WORK_MS);
	*report = (struct recording_report){ !is_running, keeps_cupti, recording.seen,
					     recording.untimed };
	const char *interruption = recording.interruption;
	snprintf(report->interruption, sizeof report->interruption, "%s",
		 interruption ? interruption : "");
	pthread_mutex_lock(&recording.lock);
	if (recording.tables && !is_running) {
		report->kernels = (uintptr_t)recording.tables->kernels;
		report->launches = (uintptr_t)recording.tables->launches;
		report->kernel_count = recording.kernel_count;
		report->launch_count = recording.launch_count;
	}
	pthread_mutex_unlock(&recording.lock);
}
