// For each count that it reads, prints the microseconds that adding so many floats takes, how many
// of the sums are wrong, and the number of launches.
#include <algorithm>
#include <cstdio>
#include <sys/prctl.h>
#include <unistd.h>
#include <vector>

#include "board.h"

enum { MOST = 1 << 24, BLOCK = 256, ROUNDS = 11, LAUNCHES = 20 };

extern "C" __global__ void vector_add(const float *a, const float *b, float *c, int count)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < count)
		c[i] = a[i] + b[i];
}

int main()
{
	alarm(LIFETIME_S);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	std::vector<float> host(MOST), times(ROUNDS);
	float *vectors[3];
	cudaEvent_t start, end;
	for (int i = 0; i < MOST; i++)
		host[i] = i % 1000;
	for (float *&vector : vectors) {
		cudaMalloc(&vector, MOST * sizeof(float));
		cudaMemcpy(vector, host.data(), MOST * sizeof(float), cudaMemcpyHostToDevice);
	}
	cudaEventCreate(&start);
	cudaEventCreate(&end);
	for (int count; scanf("%d", &count) == 1 && count <= MOST;) {
		cudaMemset(vectors[2], 0, MOST * sizeof(float));
		for (float &ms : times) {
			cudaEventRecord(start);
			for (int i = 0; i < LAUNCHES; i++)
				vector_add<<<count / BLOCK, BLOCK>>>(vectors[0], vectors[1],
								     vectors[2], count);
			cudaEventRecord(end);
			cudaEventSynchronize(end);
			cudaEventElapsedTime(&ms, start, end);
		}
		std::sort(times.begin(), times.end());
		cudaMemcpy(host.data(), vectors[2], count * sizeof(float), cudaMemcpyDeviceToHost);
		int wrong = 0;
		for (int i = 0; i < count; i++)
			wrong += host[i] != 2 * (i % 1000);
		printf("%f %d %d\n", times[ROUNDS / 2] * 1000 / LAUNCHES, wrong, ROUNDS * LAUNCHES);
		fflush(stdout);
	}
}
