/*
 * pair_target CUBIN BLOCKS THREADS SHARED: runs the kernels of pairs.cu on command. "run NAME" and
 * "replay NAME" print "= " and a digest of the output; "set NAME" gives a variable a value.
 * "twice NAME" passes one buffer as both. A kernel with more parameters gets one of each kind.
 */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "board.h"

enum { WORDS = 4096, MOST_KERNELS = 64 };

static CUmodule module;
static CUstream stream;
static CUdeviceptr in, out;
static unsigned shape[3];
static CUresult failure;

/* Made at a kernel's first use, and never again. */
static struct handles {
	char name[64];
	CUfunction function;
	CUgraphExec graph;
} kernels[MOST_KERNELS];

static void check(CUresult result)
{
	failure = failure ? failure : result;
}

static void launch(CUfunction function, CUstream on, const char *command)
{
	static CUdeviceptr nothing, nowhere = 0x654321000000;
	static double real = 2.5;
	static int64_t whole = -7;
	void *parameters[] = {
		&out, strcmp(command, "twice") ? &in : &out, &nothing, &nowhere, &real, &whole, &in
	};
	if (function)
		check(cuLaunchKernel(function, shape[0], 1, 1, shape[1], 1, 1, shape[2], on,
				     parameters, NULL));
}

static const struct handles *handles_of(const char *name)
{
	struct handles *kernel = kernels;
	CUstream own = NULL;
	CUgraph graph = NULL;
	while (*kernel->name && strcmp(kernel->name, name) != 0)
		kernel++;
	if (*kernel->name)
		return kernel;
	snprintf(kernel->name, sizeof kernel->name, "%s", name);
	check(cuModuleGetFunction(&kernel->function, module, name));
	check(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
	check(cuStreamBeginCapture(own, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
	launch(kernel->function, own, "run");
	check(cuStreamEndCapture(own, &graph));
	check(cuGraphInstantiateWithFlags(&kernel->graph, graph, 0));
	return kernel;
}

static uint64_t run(const struct handles *kernel, const char *command)
{
	uint32_t words[WORDS] = { 0 };
	uint64_t digest = 0;
	check(cuMemcpyHtoD(out, words, sizeof words));
	check(cuStreamSynchronize(NULL));
	if (strcmp(command, "replay") == 0)
		check(cuGraphLaunch(kernel->graph, stream));
	else
		launch(kernel->function, stream, command);
	check(cuStreamSynchronize(stream));
	check(cuMemcpyDtoH(words, out, sizeof words));
	for (size_t i = 0; i < WORDS; i++)
		digest = (digest ^ words[i]) * 0x100000001b3 + 1;
	return digest;
}

static void start_cuda(const char *cubin)
{
	CUcontext context;
	uint32_t words[WORDS];
	for (uint32_t i = 0; i < WORDS; i++)
		words[i] = (i * 2654435761u >> 20) + i;
	check(cuInit(0));
	check(cuDevicePrimaryCtxRetain(&context, 0));
	check(cuCtxSetCurrent(context));
	check(cuModuleLoad(&module, cubin));
	check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	check(cuMemAlloc(&in, sizeof words));
	check(cuMemAlloc(&out, sizeof words));
	check(cuMemcpyHtoD(in, words, sizeof words));
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;
	alarm(LIFETIME_S);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 0; i < 3; i++)
		shape[i] = (unsigned)strtoul(argv[2 + i], NULL, 10);
	start_cuda(argv[1]);
	uint32_t value = 1000;
	for (char command[16], name[64]; scanf("%15s %63s", command, name) == 2;) {
		CUdeviceptr variable = 0;
		uint64_t digest = 0;
		if (strcmp(command, "set") != 0) {
			digest = run(handles_of(name), command);
		} else {
			check(cuModuleGetGlobal(&variable, NULL, module, name));
			value++;
			check(cuMemcpyHtoD(variable, &value, sizeof value));
		}
		printf("= %016llx error %d\n", (unsigned long long)digest, failure);
	}
	_exit(0);
}
