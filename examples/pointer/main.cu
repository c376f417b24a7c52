// Stores a pointer to a device function once, and calls through it for ten minutes.
#include <cstdio>
#include <unistd.h>

__device__ __noinline__ int rule(int x)
{
	return x + 1;
}

__device__ int (*chosen)(int);

__global__ void choose()
{
	chosen = rule;
}

__global__ void apply(int *result)
{
	*result = chosen(10);
}

int main()
{
	int *result;
	cudaMallocManaged(&result, sizeof *result);
	choose<<<1, 1>>>();
	for (int round = 0; round < 6000; round++) {
		apply<<<1, 1>>>(result);
		if (cudaError_t error = cudaDeviceSynchronize()) {
			fprintf(stderr, "pointer: %s\n", cudaGetErrorString(error));
			return 1;
		}
		printf("rule(10) = %d\n", *result);
		fflush(stdout);
		usleep(100000);
	}
}
