/*
 * series MODULE: an ordinary CUDA program that launches one kernel over and over, for ten minutes.
 * It answers each line of input with a digest of fresh results, and the microseconds of a launch.
 */
#include <cuda.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 128, MOST = 256 * THREADS, LAUNCHES = 8, LIFETIME_S = 600 };

static CUfunction series;
static CUdeviceptr in, out;
static int blocks;
static float values[MOST];

static void check(CUresult result)
{
	const char *name = "an unknown error";
	if (result == CUDA_SUCCESS)
		return;
	cuGetErrorName(result, &name);
	printf("error %s\n", name);
	exit(1);
}

static double run(void)
{
	struct timespec start, end;
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < LAUNCHES; i++)
		check(cuLaunchKernel(series, (unsigned)blocks, 1, 1, THREADS, 1, 1, 0, NULL,
				     (void *[]){ &in, &out }, NULL));
	check(cuStreamSynchronize(NULL));
	clock_gettime(CLOCK_MONOTONIC, &end);
	return ((double)(end.tv_sec - start.tv_sec) * 1e6 +
		(double)(end.tv_nsec - start.tv_nsec) / 1e3) /
	       LAUNCHES;
}

static void answer(void)
{
	static uint32_t results[MOST];
	uint64_t digest = 0;
	check(cuMemsetD8Async(out, 0, sizeof results, NULL));
	double first = run(), second = run();
	check(cuMemcpyDtoH(results, out, sizeof results));
	for (size_t i = 0; i < MOST; i++)
		digest = (digest ^ results[i]) * 0x100000001b3 + 1;
	printf("%016llx %.3f\n", (unsigned long long)digest, first < second ? first : second);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	CUdevice device;
	CUcontext context;
	CUmodule module;
	if (argc != 2) {
		fputs("usage: series series.cubin|series.ptx\n", stderr);
		return 2;
	}
	alarm(LIFETIME_S);
	for (int i = 0; i < MOST; i++)
		values[i] = 0.999f - (float)(i % 97) / 1000;
	check(cuInit(0));
	check(cuDeviceGet(&device, 0));
	check(cuDeviceGetAttribute(&blocks, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
	blocks = blocks < MOST / THREADS ? blocks : MOST / THREADS;
	check(cuDevicePrimaryCtxRetain(&context, device));
	check(cuCtxSetCurrent(context));
	check(cuModuleLoad(&module, argv[1]));
	check(cuModuleGetFunction(&series, module, "series"));
	check(cuMemAlloc(&in, sizeof values));
	check(cuMemAlloc(&out, sizeof values));
	check(cuMemcpyHtoD(in, values, sizeof values));
	for (char line[64];;) {
		run();
		if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0) <= 0)
			continue;
		if (!fgets(line, sizeof line, stdin))
			return 0;
		answer();
	}
}
