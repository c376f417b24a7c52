#include "worker/gpus.h"

#include <cuda.h>

#include "worker/calls.h"
#include "worker/session.h"

/*
 * The arguments and results of the calls in the target. A failed call leaves its result unchanged.
 */
struct block {
	uint32_t count;
	CUuuid uuid, parent; /* they differ for a MIG instance */
	CUdevice device;
	CUcontext popped;
	int major, minor;
};

#define AT(member) offsetof(struct block, member)

struct error *gpus_list(void)
{
	struct block block = { 0 };
	struct series series = { &block, sizeof block };
	TRY(CALL(&series, "cuDeviceGetCount", 1, AT(count)));
	uint32_t count = MIN(block.count, WIRE_MAX_DEVICES);
	for (uint32_t ordinal = 0; ordinal < count; ordinal++) {
		struct gpu_id *id = &session.status->gpus[ordinal];
		TRY(CALL(&series, "cuDeviceGetUuid_v2", 1, AT(uuid), ordinal));
		TRY(CALL(&series, "cuDeviceGetUuid", 1, AT(parent), ordinal));
		memcpy(id->uuid, &block.uuid, sizeof id->uuid);
		id->is_instance = memcmp(&block.uuid, &block.parent, sizeof block.uuid) != 0;
	}
	session.status->gpu_count = count;
	return NULL;
}

struct error *gpus_ask_arch(uint64_t *ret)
{
	struct block block = { 0 };
	struct series series = { &block, sizeof block };
	uint64_t devices = session.status->devices;
	uint64_t ordinal = devices ? (uint64_t)__builtin_ctzll(devices) : 0;
	TRY(CALL(&series, "cuDeviceGetAttribute", 1, AT(major),
		 CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal));
	TRY(CALL(&series, "cuDeviceGetAttribute", 1, AT(minor),
		 CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, ordinal));
	*ret = (uint64_t)block.major * 10 + (uint64_t)block.minor;
	return *ret ? NULL
		    : error_new(ERR_NOT_READY, "the program does not tell what kind of GPU it has; "
					       "try again once it has loaded a module");
}

/* A context has the same handle for the program and for the debugger. */
static struct error *ask_ordinal(const struct context *context, uint8_t *ret)
{
	struct block block = { .device = -1 };
	struct series series = { &block, sizeof block };
	TRY(CALL(&series, "cuCtxPushCurrent_v2", 0, context->handle));
	struct error *err = CALL(&series, "cuCtxGetDevice", 1, AT(device));
	TRY(error_first(err, CALL(&series, "cuCtxPopCurrent_v2", 1, AT(popped))));
	*ret = (uint8_t)block.device;
	return (uint32_t)block.device < session.status->gpu_count
		       ? NULL
		       : error_new(ERR_NOT_READY,
				   "the program does not tell which GPU one of its "
				   "contexts is on; try again once it has warmed up");
}

struct error *gpus_match(void)
{
	static uint64_t matched;
	struct wire_status *status = session.status;
	uint64_t ordinals = 0;
	for (const struct context *context = session.contexts;
	     context < session.contexts + session.context_count; context++) {
		uint32_t device = context->device % WIRE_MAX_DEVICES;
		if (status->gpu_count > 1 && !(matched >> device & 1))
			TRY(ask_ordinal(context, &status->ordinals[device]));
		matched |= UINT64_C(1) << device;
		ordinals |= UINT64_C(1) << status->ordinals[device];
	}
	status->devices = ordinals;
	return NULL;
}
