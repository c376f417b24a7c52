#include "agent/service/dispatch.h"

#include "agent/hooks/gates.h"
#include "agent/hooks/pause.h"
#include "agent/service/allocations.h"
#include "agent/service/capturer.h"
#include "agent/service/code.h"
#include "agent/service/job.h"
#include "agent/service/launches.h"
#include "agent/service/memory.h"
#include "agent/service/recorder.h"
#include "agent/service/rules.h"

/* The channel of the daemon that has asked for the hooks last. */
static _Atomic(const struct channel *) owner;

void dispatch_dismiss(const struct channel *channel)
{
	if (!channel || channel != owner)
		return;
	owner = NULL;
	signals.awaited_list = 0;
	recorder_drop();
	capturer_drop();
	rules_resume();
}

static struct error *start(uint64_t *ret)
{
	/* In any other mode, the agent's calls would end a capture that the program is making. */
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	TRY(cuda_load());
	CUDA_TRY(cuThreadExchangeStreamCaptureMode, &mode);
	TRY(gate_lay(GATE_UNLOADS));
	TRY(gate_lay(GATE_CAPTURES));
	*ret = (uintptr_t)gate_unloads();
	return NULL;
}

static struct error *look_up(const struct job *job, uint64_t *ret)
{
	size_t stack;
	CUdeviceptr address;
	if (job->request.op == CHANNEL_STACK) {
		CUDA_TRY(cuCtxGetLimit, &stack, CU_LIMIT_STACK_SIZE);
		*ret = stack;
	} else if (!cuda.cuModuleGetGlobal_v2(&address, NULL,
					      (CUmodule)(uintptr_t)job->request.address,
					      (const char *)job->channel->bytes)) {
		*ret = address;
	}
	return NULL;
}

/* Serves the requests that create nothing in the context. */
static struct error *ask_context(const struct job *job, uint64_t *ret)
{
	CUdevice device;
	if (job->request.op == CHANNEL_DEVICE) {
		CUDA_TRY(cuCtxSetCurrent, (CUcontext)(uintptr_t)job->request.context);
		CUDA_TRY(cuCtxGetDevice, &device);
		*ret = (uint64_t)device;
		return NULL;
	}
	TRY(context_set_current(job->request.context));
	if (job->request.op == CHANNEL_HEALTH)
		return NULL;
	pause_schedule();
	struct error *err = look_up(job, ret);
	pause_cancel();
	return err;
}

static struct error *work_in_context(const struct job *job, uint64_t *ret)
{
	struct context *context;
	TRY(context_enter(job->request.context, &context));
	switch (job->request.op) {
	case CHANNEL_MARK:
		return context_mark(context, job->request.address, ret);
	case CHANNEL_PASSED:
		*ret = context_has_passed(context);
		return NULL;
	case CHANNEL_COMPILE:
		return context_compile(context, ret);
	case CHANNEL_LOAD:
		return context_load(context);
	case CHANNEL_READ:
		return code_read(job, context);
	case CHANNEL_CAPTURE:
		return capturer_arm(job);
	case CHANNEL_FETCH:
		return capturer_fetch(job, context);
	default:
		return memory_access(job, context);
	}
}

static struct error *serve_without_context(const struct job *job, uint64_t *ret)
{
	switch (job->request.op) {
	case CHANNEL_HOOK:
		TRY(launches_prepare(job));
		dispatch_dismiss(owner);
		owner = job->channel;
		return launches_hook(ret);
	case CHANNEL_COUNTS:
		launches_count(job, ret);
		return NULL;
	case CHANNEL_RULES:
		rules_report(job, ret);
		return NULL;
	case CHANNEL_SWITCH:
		return rules_switch(job);
	case CHANNEL_RECORD:
		TRY(launches_check_hooks());
		return recorder_start(job);
	case CHANNEL_NEAREST:
		allocations_find_nearest(job, ret);
		return NULL;
	case CHANNEL_RECORDED:
		recorder_report(job);
		return NULL;
	case CHANNEL_CAPTURED:
		capturer_report(job);
		return NULL;
	case CHANNEL_MAPPED:
		capturer_keep_mapped(job, ret);
		return NULL;
	default:
		return launches_await(job);
	}
}

static struct error *carry_out(const struct job *job, uint64_t *ret)
{
	uint32_t op = job->request.op;
	if (op == CHANNEL_OPEN)
		return start(ret);
	if (op >= CHANNEL_OP_COUNT)
		return decline(
			"the program's agent is of an earlier release, which cannot do that");
	if (op == CHANNEL_LOAD || op == CHANNEL_SWITCH ||
	    (op >= CHANNEL_STAGE && op <= CHANNEL_UNLOAD))
		recorder_interrupt("another command has loaded or switched kernels");
	if ((op >= CHANNEL_HOOK && op <= CHANNEL_ADMIT) ||
	    (op >= CHANNEL_RECORD && op < CHANNEL_CAPTURE))
		return serve_without_context(job, ret);
	TRY(gate_close(GATE_UNLOADS));
	if (job->request.unloads != gate_unloads()->ended)
		return error_new(ERR_BUSY, "the program keeps unloading modules");
	if (op == CHANNEL_WRITE)
		return code_write(job);
	if (op < CHANNEL_SAMPLE || op >= CHANNEL_CAPTURE)
		return op <= CHANNEL_VARIABLE ? ask_context(job, ret) : work_in_context(job, ret);
	TRY(context_set_current(job->request.context));
	return op == CHANNEL_SAMPLE ? launches_sample(job, ret) : rules_serve(job, ret);
}

bool dispatch_serve(struct channel *channel)
{
	struct job job = { channel };
	struct channel_reply *reply = &channel->reply;
	memcpy(&job.request, &channel->request, MIN(channel->request.size, sizeof job.request));
	double start_ms = now_ms();
	reply->value = 0;
	const struct error *err = carry_out(&job, &reply->value);
	reply->elapsed_ms = now_ms() - start_ms;
	reply->code = err ? (int32_t)err->code : 0;
	if (err)
		snprintf(reply->message, sizeof reply->message, "%s", err->message);
	/*
	 * The daemon will list the modules and retry. Unloads stay blocked so that the list stays
	 * valid.
	 */
	if (reply->code == ERR_BUSY)
		return true;
	dispatch_stop_holding();
	return false;
}

void dispatch_stop_holding(void)
{
	gate_open(GATE_UNLOADS);
}
