#include "agent/service/memory.h"

#include "agent/hooks/gates.h"

/*
 * How long to wait for the agent's last kernel to end. The wait is short, since a blocked copy
 * stays blocked for long.
 */
enum { LEFTOVER_MS = 300 };

static struct error *unmapped(void)
{
	return error_new(ERR_OUT_OF_RANGE, "the GPU has no data there");
}

/* Whether the driver knows the address. A copy would dereference any other as a host pointer. */
static bool is_known(CUdeviceptr address)
{
	unsigned type = 0;
	return !cuda.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) &&
	       type;
}

static struct error *held_up(void)
{
	return decline("the GPU does not start the agent's copy");
}

static bool copy_ends(const struct context *context, double timeout_ms, bool *is_queued)
{
	*is_queued = !context_await(context, timeout_ms);
	return !*is_queued;
}

static struct error *exchange(const struct job *job, const struct context *context, bool *is_queued)
{
	const struct channel_request *request = &job->request;
	uint8_t *staging = (uint8_t *)context->mailbox->words, *bytes = job->channel->bytes;
	CUdeviceptr staged = context->last.mailbox + offsetof(struct mailbox, words);
	TRY(gate_close(GATE_UNMAPS));
	if (!is_known(request->address) || !is_known(request->address + request->length - 1))
		return unmapped();
	/* A write is queued only behind a read that has ended, or it might land long afterwards. */
	if (cuda.cuMemcpyAsync(staged, request->address, request->length, context->stream))
		return unmapped();
	if (!copy_ends(context, request->patience_ms, is_queued))
		return held_up();
	for (size_t i = 0; i < request->length; i++) {
		uint8_t old = staging[i];
		staging[i] = bytes[i];
		bytes[i] = old;
	}
	if (request->op == CHANNEL_PEEK)
		return NULL;
	if (!job_claim(job))
		return held_up();
	if (cuda.cuMemcpyAsync(request->address, staged, request->length, context->stream))
		return decline("the driver refuses a copy to that memory");
	/* A queued write cannot be cancelled, so giving up during a stall gains nothing. */
	return copy_ends(context, CHANNEL_STALLS_MS, is_queued)
		       ? NULL
		       : error_new(ERR_STATE_UNKNOWN,
				   "the write is queued behind the program's work, and happens "
				   "when that ends; cudaliv peek shows the values");
}

/* Unlike a host function, a stream's callback also runs after an error has ended the context. */
static void after_copy(CUstream stream, CUresult result, void *unused)
{
	(void)stream, (void)result, (void)unused;
	gate_unpin();
}

struct error *memory_access(const struct job *job, const struct context *context)
{
	if (!job->request.length || job->request.length > sizeof job->channel->bytes)
		return decline("that is more data than the agent takes at once");
	if (!context_await(context, LEFTOVER_MS) ||
	    !gate_pin(job->request.address, job->request.length))
		return held_up();
	bool is_queued = false;
	struct error *err = exchange(job, context, &is_queued);
	if (!is_queued || cuda.cuStreamAddCallback(context->stream, after_copy, NULL, 0))
		gate_unpin();
	gate_open(GATE_UNMAPS);
	return err;
}
