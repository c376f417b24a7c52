/*
 * cudalive-gpu runs the eviction kernels, and is the target of the self-test. It has a CUDA
 * context of its own, which neither the daemon nor a worker should carry.
 */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cuda/kernels.h"
#include "wire/helper.h"

/* Enough blocks for every SM to get some, although the program competes for them. */
enum { BLOCKS_PER_SM = 8, SAMPLE_LAUNCHES = 20 };

static struct gpu {
	CUcontext context;
	char name[128];
	int sm_count;
	CUfunction kernels[HELPER_SAMPLE + 1];
	CUdeviceptr samples;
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

static struct error *evict(const struct helper_request *request, struct helper_reply *reply)
{
	int ordinal = 0;
	char name[GPU_NAME_SIZE];
	gpu_id_format(&request->gpu, name);
	/*
	 * The program's GPU need not be among those that the daemon's user has chosen. Of MIG
	 * instances, a process sees only the one that is named.
	 */
	if (request->gpu.is_instance)
		setenv("CUDA_VISIBLE_DEVICES", name, true);
	else
		unsetenv("CUDA_VISIBLE_DEVICES");
	TRY(cuda_load());
	TRY(cuda_find_device(&request->gpu, &ordinal));
	TRY(enter(ordinal));
	struct gpu *gpu = &gpus[ordinal];
	CUfunction *kernel = &gpu->kernels[request->op];
	bool straight = request->op == HELPER_STRAIGHT;
	if (!*kernel)
		TRY(straight ? kernel_load_straight(gpu->sm_count, kernel)
			     : kernel_load_invalidate(kernel));
	double start = now_ms();
	TRY(kernel_run(*kernel, gpu->sm_count * (straight ? 1 : BLOCKS_PER_SM), NULL, 0));
	reply->elapsed_ms = now_ms() - start;
	return NULL;
}

static struct error *sample(struct helper_reply *reply)
{
	struct gpu *gpu = &gpus[0];
	/* Under Yama, lets the daemon's workers attach. */
	prctl(PR_SET_PTRACER, (unsigned long)getppid());
	TRY(cuda_load());
	TRY(enter(0));
	size_t count = (size_t)gpu->sm_count;
	if (!gpu->samples) {
		TRY(kernel_load_sample(&gpu->kernels[HELPER_SAMPLE]));
		CUDA_TRY(cuMemAlloc_v2, &gpu->samples, count * sizeof(uint32_t));
	}
	/* Several launches, so that the code sits in the caches as a hot kernel's does. */
	for (int i = 0; i < SAMPLE_LAUNCHES; i++)
		TRY(kernel_run(gpu->kernels[HELPER_SAMPLE], gpu->sm_count, NULL, gpu->samples));
	autofree uint32_t *values = xcalloc(count, sizeof *values);
	CUDA_TRY(cuMemcpyDtoH_v2, values, gpu->samples, count * sizeof *values);
	reply->value = values[0];
	for (size_t i = 1; i < count; i++)
		if (values[i] != values[0])
			reply->value = 0;
	snprintf(reply->text, sizeof reply->text, "%s", gpu->name);
	return NULL;
}

int main(void)
{
	struct helper_request request;
	while (wait_readable(HELPER_SOCKET_FD, HELPER_IDLE_MS) &&
	       recv(HELPER_SOCKET_FD, &request, sizeof request, 0) == sizeof request) {
		struct helper_reply reply = { 0 };
		autofree struct error *err =
			request.op == HELPER_SAMPLE ? sample(&reply) : evict(&request, &reply);
		if (err) {
			reply.code = err->code;
			snprintf(reply.text, sizeof reply.text, "%s", err->message);
		}
		send(HELPER_SOCKET_FD, &reply, sizeof reply, MSG_NOSIGNAL);
	}
	return 0;
}
