/*
 * self_patcher once BOARD CUBIN: launches "once" in a loop. For each "ADDRESS VALUE" that it reads,
 * it writes that word into its own code and empties the instruction caches, several times in a row,
 * and prints the microseconds of the first and the last, and the clock at the end of the first.
 * This is the baseline of the agent's write, and checks nothing.
 */
#include <pthread.h>
#include <stdio.h>

#include "board_map.h"
#include "cuda/kernels.h"

enum { BLOCKS_PER_SM = 8, REPEATS = 20 };

static struct board *board;
static CUcontext context;
static CUfunction once;
static CUdeviceptr on_gpu;

static void *launch_loop(void *stream)
{
	for (cuCtxSetCurrent(context); !board->stop && !board->error; board->rounds++)
		board->error = cuLaunchKernel(once, board->blocks, 1, 1, 1, 1, 1, 0, stream,
					      (void *[]){ &on_gpu }, NULL) ||
			       cuStreamSynchronize(stream);
	return NULL;
}

int main(int argc, char **argv)
{
	CUmodule module;
	CUfunction invalidate;
	static struct bytes cubin;
	CUstream streams[2];
	pthread_t thread;
	int sm_count;
	if (argc != 4)
		return 2;
	board = board_map(argv[2]);
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("started");
	if (cuda_load() || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
	    cuDeviceGetAttribute(&sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0) ||
	    cuMemHostRegister(board, sizeof *board, CU_MEMHOSTREGISTER_DEVICEMAP) ||
	    cuMemHostGetDevicePointer(&on_gpu, board, 0) || cuModuleLoad(&module, argv[3]) ||
	    cuModuleGetFunction(&once, module, "once") || kernel_make_invalidate(&cubin) ||
	    kernel_load(&cubin, INVALIDATE_KERNEL, &invalidate) ||
	    cuStreamCreate(&streams[0], CU_STREAM_NON_BLOCKING) ||
	    cuStreamCreate(&streams[1], CU_STREAM_NON_BLOCKING))
		return 1;
	board->blocks = (uint32_t)sm_count;
	pthread_create(&thread, NULL, launch_loop, streams[0]);
	for (char line[64], *rest; fgets(line, sizeof line, stdin);) {
		CUdeviceptr address = strtoull(line, &rest, 0);
		unsigned value = (unsigned)strtoul(rest, NULL, 0);
		double times[REPEATS], ends[REPEATS];
		for (int i = 0; i < REPEATS; i++) {
			double start = now_ms();
			if (cuMemsetD32Async(address, value, 1, streams[1]) ||
			    kernel_launch(invalidate, sm_count * BLOCKS_PER_SM, streams[1], 0) ||
			    cuStreamSynchronize(streams[1]))
				_exit(1);
			ends[i] = now_ms();
			times[i] = (ends[i] - start) * 1000;
		}
		printf("%f %f %f\n", times[0], times[REPEATS - 1], ends[0] * 1000);
	}
	_exit(0);
}
