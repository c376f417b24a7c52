// Heat spreading along a ring. Edit the kernel while it runs: docs/replace.md has the recipe.
#include <cstdio>
#include <unistd.h>

#include "../headroom.cuh"

constexpr int CELLS = 64;

__constant__ float conductivity;

__global__ void diffuse(const float *now, float *next)
{
	headroom<40>();
	int i = threadIdx.x;
	float around = now[(i + 1) % CELLS] + now[(i + CELLS - 1) % CELLS];
	float heated = i == 16 ? 9 : now[i];
	next[i] = 0.99f * (heated + conductivity * (around - 2 * heated));
}

int main()
{
	float *cells, seen[CELLS], rate = 0.25f;
	cudaMalloc(&cells, 2 * sizeof seen);
	cudaMemset(cells, 0, 2 * sizeof seen);
	cudaMemcpyToSymbol(conductivity, &rate, sizeof rate);
	for (int frame = 0; frame < 6000; frame++) {
		for (int step = 0; step < 200; step++)
			diffuse<<<1, CELLS>>>(cells + step % 2 * CELLS,
					      cells + (step + 1) % 2 * CELLS);
		if (cudaError_t error =
			    cudaMemcpy(seen, cells, sizeof seen, cudaMemcpyDeviceToHost)) {
			fprintf(stderr, "heat: %s\n", cudaGetErrorString(error));
			return 1;
		}
		for (float heat : seen)
			putchar("_.:-=+*#%@"[heat > 0 ? heat < 9 ? int(heat) : 9 : 0]);
		printf(" frame %d\n", frame);
		fflush(stdout);
		usleep(100000);
	}
}
