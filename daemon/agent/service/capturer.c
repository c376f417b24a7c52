#include "agent/service/capturer.h"

#include "agent/hooks/capture.h"
#include "agent/hooks/frees.h"
#include "agent/hooks/gates.h"
#include "agent/hooks/mappings.h"
#include "agent/hooks/pause.h"
#include "agent/service/launches.h"
#include "cuda/pages.h"

static atomic_bool is_dropped;

static void release(void)
{
	pause_schedule();
	if (capturing.done && context_is_alive(&capturing.identity))
		cuda.cuEventDestroy_v2(capturing.done);
	if (capturing.copy)
		pages_unmap(capturing.copy, capturing.copy_size);
	pause_cancel();
	if (capturing.function)
		capturing.function->wants_capture = false;
	free(capturing.order);
	free(capturing.report);
	free(capturing.copies);
	capturing.function = NULL;
	capturing.order = NULL;
	capturing.report = NULL;
	capturing.copies = NULL;
	capturing.done = NULL;
	capturing.copy = 0;
	capturing.state = CAPTURE_IDLE;
	is_dropped = false;
}

static void see_end(void)
{
	CUresult result = context_is_alive(&capturing.identity) ? cuda.cuEventQuery(capturing.done)
								: CUDA_ERROR_CONTEXT_IS_DESTROYED;
	if (result == CUDA_ERROR_NOT_READY)
		return;
	frees_unguard();
	if (result)
		reason_set(&capturing.obstacle, "the launch or its copies failed on the GPU",
			   result_name(result));
	capturing.state = result ? CAPTURE_FAILED : capturing.report->state;
}

bool capturer_is_running(void)
{
	enum capture_state state = capturing.state;
	return state != CAPTURE_IDLE && (state < CAPTURE_DONE || is_dropped);
}

void capturer_tend(void)
{
	enum capture_state armed = CAPTURE_ARMED;
	if (capturing.state == CAPTURE_QUEUED)
		see_end();
	if (is_dropped && (atomic_compare_exchange_strong(&capturing.state, &armed, CAPTURE_IDLE) ||
			   armed >= CAPTURE_DONE))
		release();
}

void capturer_drop(void)
{
	is_dropped = capturing.state != CAPTURE_IDLE;
	capturer_tend();
}

static struct error *furnish(const struct job *job)
{
	capturing.order = malloc(sizeof *capturing.order);
	capturing.report = calloc(1, sizeof *capturing.report);
	capturing.copies = calloc(2 * (size_t)MOST_REGIONS_CAPTURED, sizeof *capturing.copies);
	if (!capturing.order || !capturing.report || !capturing.copies)
		return decline("the program has no memory to spare");
	memcpy(capturing.order, job->channel->bytes, sizeof *capturing.order);
	capturing.order->extra_count = MIN(capturing.order->extra_count, MOST_REGIONS_CAPTURED);
	TRY(launches_find(capturing.order->function, &capturing.function));
	capturing.identity = capturing.function->identity;
	pause_schedule();
	CUresult result = cuda.cuEventCreate(&capturing.done, CU_EVENT_DISABLE_TIMING);
	pause_cancel();
	return cuda_error(result, "cuEventCreate");
}

struct error *capturer_arm(const struct job *job)
{
	capturer_drop();
	if (capturing.state != CAPTURE_IDLE)
		return decline("the launch of an earlier capture has not ended");
	TRY(gate_lay(GATE_UNMAPS));
	const char *missing = frees_lay();
	if (missing)
		return detour_error(missing);
	struct error *err = furnish(job);
	if (err) {
		release();
		return err;
	}
	reason_set(&capturing.obstacle, NULL, NULL);
	capturing.unmet = 0;
	capturing.state = CAPTURE_ARMED;
	capturing.function->wants_capture = true;
	return NULL;
}

void capturer_report(const struct job *job)
{
	struct capture_report *report = (void *)job->channel->bytes;
	if (job->request.length == CAPTURE_DROP)
		capturer_drop();
	else
		capturer_tend();
	enum capture_state state = capturing.state;
	if (state >= CAPTURE_DONE && capturing.report)
		*report = *capturing.report;
	report->state = state;
	report->unmet = capturing.unmet;
	reason_describe(&capturing.obstacle, report->obstacle, sizeof report->obstacle);
}

struct error *capturer_fetch(const struct job *job, const struct context *context)
{
	const struct channel_request *request = &job->request;
	if (capturing.state != CAPTURE_DONE || request->length > sizeof job->channel->bytes ||
	    request->address > capturing.copy_size - MIN(request->length, capturing.copy_size))
		return decline("the agent no longer has that capture");
	CUDA_TRY(cuMemcpyAsync, context->last.mailbox + offsetof(struct mailbox, words),
		 capturing.copy + request->address, request->length, context->stream);
	if (context_await(context, request->patience_ms)) {
		memcpy(job->channel->bytes, context->mailbox->words, request->length);
		return NULL;
	}
	/* The capture's memory must outlive the copy that is still queued. */
	cuda.cuEventRecord(capturing.done, context->stream);
	capturing.state = CAPTURE_QUEUED;
	return decline("the GPU does not start the agent's copy");
}

void capturer_keep_mapped(const struct job *job, uint64_t *ret)
{
	uint64_t *addresses = (void *)job->channel->bytes;
	struct gpu_mapping mapping;
	for (size_t i = 0; i < MIN(job->request.length, CHANNEL_CAPACITY(*addresses)); i++)
		if (mapping_at(addresses[i], &mapping) && !context_owns(addresses[i]))
			addresses[(*ret)++] = addresses[i];
}
