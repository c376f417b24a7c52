// Runs the kernel that each line names, and prints how many values came back wrong from the stack
// or from shared memory. Scattered stores and bank conflicts keep each warp's stores waiting.
#include <cstdio>
#include <sys/prctl.h>
#include <unistd.h>
#include <vector>

#include "board.h"

enum { BLOCKS = 8192, BLOCK = 256, THREADS = BLOCKS * BLOCK, STRIDE = 33, VALUES = 128 };

extern "C" __global__ void stacked(unsigned *results, const unsigned *zeros, unsigned salt)
{
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
	volatile unsigned values[VALUES];
	for (int k = 0; k < VALUES; k++)
		values[k] = zeros[k] + i + salt + k;
	results[i * STRIDE % THREADS] = values[i % VALUES];
}

extern "C" __global__ void banked(unsigned *results, const unsigned *, unsigned salt)
{
	__shared__ volatile unsigned values[BLOCK][32];
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
	for (int k = 0; k < 8; k++)
		values[threadIdx.x][k] = i + salt + i % VALUES / 8 * 8 + k;
	results[i * STRIDE % THREADS] = values[threadIdx.x][i % 8];
}

int main()
{
	alarm(LIFETIME_S);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	std::vector<unsigned> host(THREADS);
	unsigned *results, salt = 0;
	cudaMalloc(&results, (THREADS + VALUES) * sizeof *results);
	cudaMemset(results + THREADS, 0, VALUES * sizeof *results);
	for (char line[16]; fgets(line, sizeof line, stdin);) {
		auto kernel = *line == 's' ? stacked : banked;
		kernel<<<BLOCKS, BLOCK>>>(results, results + THREADS, salt += THREADS + 1);
		cudaMemcpy(host.data(), results, THREADS * sizeof *results, cudaMemcpyDeviceToHost);
		int wrong = 0;
		for (unsigned i = 0; i < THREADS; i++)
			wrong += host[i * STRIDE % THREADS] != i + salt + i % VALUES;
		printf("%d\n", wrong);
		fflush(stdout);
	}
}
