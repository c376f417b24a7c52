#include "worker/context.h"

#include <cuda.h>
#include <stdio.h>

#include "worker/calls.h"
#include "worker/hold.h"
#include "worker/session.h"

enum { LARGEST_IMAGE = 16 << 10, UNANSWERED = -1 };

/*
 * The arguments and results of the calls in the target. A failed call leaves its result unchanged.
 */
struct block {
	unsigned flags;
	int active;
	CUstreamCaptureMode mode;
	CUcontext context, popped;
	size_t stack;
	CUmodule module;
	CUfunction function;
	CUlaunchConfig launch;
	char kernel[64];
	_Alignas(16) uint8_t image[LARGEST_IMAGE];
};

#define AT(member) offsetof(struct block, member)

static struct error *refused(const char *call)
{
	return error_new(ERR_DRIVER,
			 "the driver of process %d refused %s, as it does after a GPU fault; if "
			 "cudaliv status shows none, try again",
			 session.process.pid, call);
}

/* Launches the kernel in a stream of its own, which waits for none of the program's streams. */
static struct error *launch(struct series *series)
{
	struct block *block = series->block;
	block->launch = (CUlaunchConfig){ 1, 1, 1, 1, 1, 1 };
	TRY(CALL(series, "cuStreamCreate", 1, AT(launch.hStream), CU_STREAM_NON_BLOCKING));
	uintptr_t stream = (uintptr_t)block->launch.hStream;
	if (!stream) {
		block->function = NULL;
		return NULL;
	}
	TRY(CALL(series, "cuLaunchKernelEx", 1, AT(launch), (uintptr_t)block->function));
	TRY(CALL(series, "cuStreamSynchronize", 0, stream));
	return CALL(series, "cuStreamDestroy_v2", 0, stream);
}

static struct error *load(struct series *series)
{
	struct block *block = series->block;
	TRY(CALL(series, "cuModuleLoadData", 1 | 1 << 1, AT(module), AT(image)));
	if (block->module)
		TRY(CALL(series, "cuModuleGetFunction", 1 | 1 << 2, AT(function),
			 (uintptr_t)block->module, AT(kernel)));
	if (block->function)
		TRY(launch(series));
	if (block->module && !block->function)
		TRY(CALL(series, "cuModuleUnload", 0, (uintptr_t)block->module));
	return block->function ? NULL
			       : error_new(ERR_LIMIT, "the program could not load a small module; "
						      "free some GPU memory, and try again");
}

/* In any other mode, the load would end a stream capture that another thread is making. */
static struct error *load_in_relaxed_mode(struct series *series)
{
	struct block *block = series->block;
	block->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	TRY(CALL(series, "cuThreadExchangeStreamCaptureMode", 1, AT(mode)));
	struct error *err = load(series);
	return error_first(err, CALL(series, "cuThreadExchangeStreamCaptureMode", 1, AT(mode)));
}

static struct error *work(struct series *series)
{
	struct block *block = series->block;
	TRY(CALL(series, "cuCtxPushCurrent_v2", 0, (uintptr_t)block->context));
	block->stack = (size_t)UNANSWERED;
	struct error *err = CALL(series, "cuCtxGetLimit", 1, AT(stack), CU_LIMIT_STACK_SIZE);
	if (!err && block->stack == (size_t)UNANSWERED)
		err = refused("cuCtxGetLimit");
	if (!err && *block->kernel)
		err = load_in_relaxed_mode(series);
	return error_first(err, CALL(series, "cuCtxPopCurrent_v2", 1, AT(popped)));
}

static struct error *enter_primary(struct series *series, uint64_t ordinal)
{
	struct block *block = series->block;
	TRY(session_release());
	block->active = UNANSWERED;
	TRY(CALL(series, "cuDevicePrimaryCtxGetState", 1 << 1 | 1 << 2, ordinal, AT(flags),
		 AT(active)));
	if (block->active == UNANSWERED)
		return refused("cuDevicePrimaryCtxGetState");
	/* Retaining a primary context that is not active would create it. */
	if (!block->active)
		return NULL;
	TRY(CALL(series, "cuDevicePrimaryCtxRetain", 1, AT(context), ordinal));
	if (!block->context)
		return refused("cuDevicePrimaryCtxRetain");
	struct error *err = work(series);
	return error_first(err, CALL(series, "cuDevicePrimaryCtxRelease_v2", 0, ordinal));
}

struct error *context_visit(uint32_t device, const struct bytes *image, const char *kernel,
			    uint64_t *stack)
{
	struct block block = { 0 };
	if (image->size > sizeof block.image)
		return error_new(ERR_INTERNAL, "a module to load is too large; please report this");
	if (image->size) {
		memcpy(block.image, image->data, image->size);
		snprintf(block.kernel, sizeof block.kernel, "%s", kernel);
	}
	if (session_count_contexts(device) == 1)
		TRY(enter_primary(&(struct series){ &block, sizeof block }, device));
	*stack = block.stack;
	if (image->size && !block.context)
		return error_new(
			ERR_INCOMPATIBLE,
			"the program does not use just the GPU's primary context, which is "
			"the only one that cudalive can load a module into");
	return NULL;
}
