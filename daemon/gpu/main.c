/*
 * cudalive-gpu learns libcuda's layout, runs the eviction kernels, and is the target of the
 * self-test. It has a CUDA context of its own, which neither the daemon nor a worker should carry.
 */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gpu/learn.h"
#include "gpu/samples.h"
#include "wire/helper.h"

/* Enough blocks for every SM to get some, although the program competes for them. */
enum { BLOCKS_PER_SM = 8, SAMPLE_LAUNCHES = 20 };

static struct gpu {
	CUcontext context;
	char name[128];
	int sm_count;
	CUfunction kernels[HELPER_SAMPLE + 1];
} gpus[WIRE_MAX_DEVICES];

static struct error *enter(int ordinal)
{
	struct gpu *gpu = &gpus[ordinal];
	if (!gpu->context) {
		CUdevice device;
		CUDA_TRY(cuDeviceGet, &device, ordinal);
		CUDA_TRY(cuDeviceGetName, gpu->name, sizeof gpu->name, device);
		CUDA_TRY(cuDeviceGetAttribute, &gpu->sm_count,
			 CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
		CUDA_TRY(cuDevicePrimaryCtxRetain, &gpu->context, device);
	}
	CUDA_TRY(cuCtxSetCurrent, gpu->context);
	return NULL;
}

static struct error *find_ordinal(const struct gpu_id *gpu, const char *name, int *ret)
{
	int count;
	CUDA_TRY(cuDeviceGetCount, &count);
	for (*ret = 0; *ret < MIN(count, WIRE_MAX_DEVICES); ++*ret) {
		CUdevice device;
		CUuuid uuid;
		CUDA_TRY(cuDeviceGet, &device, *ret);
		CUDA_TRY(cuDeviceGetUuid_v2, &uuid, device);
		if (!memcmp(&uuid, gpu->uuid, sizeof uuid))
			return NULL;
	}
	return error_new(ERR_DRIVER, "cudalived cannot see the program's GPU (%s)", name);
}

static struct error *enter_named(const struct gpu_id *gpu, int *ordinal)
{
	char name[GPU_NAME_SIZE];
	gpu_id_format(gpu, name);
	/*
	 * The program's GPU need not be among those that the daemon's user has chosen. Of MIG
	 * instances, a process sees only the one that is named.
	 */
	if (gpu->is_instance)
		setenv("CUDA_VISIBLE_DEVICES", name, true);
	else
		unsetenv("CUDA_VISIBLE_DEVICES");
	TRY(cuda_load());
	TRY(find_ordinal(gpu, name, ordinal));
	return enter(*ordinal);
}

static struct error *evict(const struct helper_request *request, struct helper_reply *reply)
{
	int ordinal = 0;
	TRY(enter_named(&request->gpu, &ordinal));
	struct gpu *gpu = &gpus[ordinal];
	CUfunction *kernel = &gpu->kernels[request->op];
	bool straight = request->op == HELPER_STRAIGHT;
	if (!*kernel) {
		CLEANUP(bytes_free) struct bytes cubin = { 0 };
		TRY(straight ? kernel_make_straight(gpu->sm_count, &cubin)
			     : kernel_make_invalidate(&cubin));
		TRY(kernel_load(&cubin, straight ? STRAIGHT_KERNEL : INVALIDATE_KERNEL, kernel));
	}
	double start = now_ms();
	TRY(kernel_launch(*kernel, gpu->sm_count * (straight ? 1 : BLOCKS_PER_SM), NULL, 0));
	CUDA_TRY(cuStreamSynchronize, NULL);
	reply->elapsed_ms = now_ms() - start;
	return NULL;
}

static struct error *learn(const struct helper_request *request, struct helper_reply *reply)
{
	struct walk walk = { 0 };
	TRY(enter_named(&request->gpu, &(int){ 0 }));
	TRY(layout_learn(&walk));
	reply->layout = walk.layout;
	return layout_prove(&walk);
}

static struct error *learn_graphs(const struct helper_request *request, struct helper_reply *reply)
{
	TRY(enter_named(&request->gpu, &(int){ 0 }));
	return layout_learn_graphs(&reply->layout.graph);
}

static struct error *run_sample(struct helper_reply *reply)
{
	static struct sample sample;
	struct gpu *gpu = &gpus[0];
	CUfunction *kernel = &gpu->kernels[HELPER_SAMPLE];
	/* Under Yama, lets the daemon's workers attach. */
	prctl(PR_SET_PTRACER, (unsigned long)getppid());
	TRY(cuda_load());
	TRY(enter(0));
	/* A second kernel stays unloaded, for the lists to tell the two apart. */
	if (!*kernel) {
		TRY(sample_load(2, true, &sample));
		TRY(sample_kernel(&sample, kernel));
	}
	/* Several launches, so that the code sits in the caches as a hot kernel's does. */
	for (int i = 0; i < SAMPLE_LAUNCHES; i++)
		TRY(sample_run(*kernel, gpu->sm_count, &reply->value));
	snprintf(reply->text, sizeof reply->text, "%s", gpu->name);
	return NULL;
}

static struct error *serve(const struct helper_request *request, struct helper_reply *reply)
{
	switch (request->op) {
	case HELPER_SAMPLE:
		return run_sample(reply);
	case HELPER_LEARN:
		return learn(request, reply);
	case HELPER_LEARN_GRAPHS:
		return learn_graphs(request, reply);
	default:
		return evict(request, reply);
	}
}

int main(void)
{
	struct helper_request request;
	setenv("CUDA_MODULE_LOADING", "LAZY", true);
	while (wait_readable(HELPER_SOCKET_FD, HELPER_IDLE_MS) &&
	       recv(HELPER_SOCKET_FD, &request, sizeof request, 0) == sizeof request) {
		struct helper_reply reply = { 0 };
		autofree struct error *err = serve(&request, &reply);
		if (err) {
			reply.code = err->code;
			snprintf(reply.text, sizeof reply.text, "%s", err->message);
		}
		send(HELPER_SOCKET_FD, &reply, sizeof reply, MSG_NOSIGNAL);
	}
	return 0;
}
