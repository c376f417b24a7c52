/* scale MODULE: an ordinary CUDA program that knows nothing of cudalive. It runs for ten minutes.
 */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { COUNT = 4, LIFETIME_S = 600 };

#define CHECK(call) check(call, #call)

static void check(CUresult result, const char *call)
{
	const char *name = "an unknown error";
	if (result == CUDA_SUCCESS)
		return;
	cuGetErrorName(result, &name);
	fprintf(stderr, "scale: %s: %s\n", call, name);
	exit(1);
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: scale scale.cubin|scale.ptx\n", stderr);
		return 2;
	}
	CUdevice device;
	CUcontext context;
	CUmodule module;
	CUfunction scale;
	CUdeviceptr in, out;
	float values[COUNT] = { 1, 2, 3, 4 };
	CHECK(cuInit(0));
	CHECK(cuDeviceGet(&device, 0));
	CHECK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuModuleLoad(&module, argv[1]));
	CHECK(cuModuleGetFunction(&scale, module, "scale"));
	CHECK(cuMemAlloc(&in, sizeof values));
	CHECK(cuMemAlloc(&out, sizeof values));
	CHECK(cuMemcpyHtoD(in, values, sizeof values));

	for (time_t end = time(NULL) + LIFETIME_S; time(NULL) < end; usleep(100000)) {
		CHECK(cuLaunchKernel(scale, COUNT, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &in, &out },
				     NULL));
		CHECK(cuMemcpyDtoH(values, out, sizeof values));
		printf("scale(1 2 3 4) = %g %g %g %g\n", values[0], values[1], values[2],
		       values[3]);
		fflush(stdout);
	}
	return 0;
}
