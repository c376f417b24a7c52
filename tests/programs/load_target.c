/* For each line "PATH<tab>KERNEL<tab>...", loads that module and those kernels. It launches
 * nothing. */
#include <cuda.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

static CUresult load(char *line)
{
	CUmodule module;
	CUfunction kernel;
	CUresult failure = cuModuleLoad(&module, strsep(&line, "\t"));
	while (!failure && line)
		failure = cuModuleGetFunction(&kernel, module, strsep(&line, "\t"));
	return failure;
}

int main(void)
{
	CUcontext context;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
		return 1;
	for (char line[8192]; fgets(line, sizeof line, stdin);) {
		line[strcspn(line, "\n")] = 0;
		puts(load(line) ? "failed" : "loaded");
		fflush(stdout);
	}
	return 0;
}
