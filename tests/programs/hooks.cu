// Hooks for the kernels of watched.cu.
__device__ float weights[6];

__device__ void read_tiles(cudalive_hit &hit)
{
	const float *fixed = (const float *)hit.shared;
	const unsigned *flexible = (const unsigned *)(fixed + 32);
	hit.record(fixed[16], fixed[17], flexible[3], hit.shared_size, hit.parameter<void *>(8),
		   -1);
}

__device__ void change_shared(cudalive_hit &hit)
{
	((unsigned *)hit.shared)[32 + 3] += 500;
}

__device__ void change_register(cudalive_hit &hit)
{
	hit.reg<int>(1) += 500;
}

namespace deep
{
// Parts the warp, has a frame and a loop, and uses a variable of the program.
__device__ void wander(cudalive_hit &hit)
{
	volatile unsigned scratch[8];
	for (unsigned i = 0; i < 8; i++)
		scratch[i] = i * 3;
	unsigned sum = 0;
#pragma unroll 1
	for (unsigned i = 0; i < threadIdx.x % 3 + 1; i++)
		sum += scratch[(i + blockIdx.x) % 8];
	if (threadIdx.x % 2 == 0)
		hit.record(sum, weights[1]);
}
} // namespace deep

__device__ void own_static(cudalive_hit &hit)
{
	__shared__ volatile unsigned mine[4];
	mine[threadIdx.x % 4] = hit.shared_size;
}

__device__ void own_dynamic(cudalive_hit &hit)
{
	extern __shared__ volatile unsigned mine[];
	mine[threadIdx.x % 4] = hit.shared_size;
}

__device__ void printing(cudalive_hit &hit)
{
	printf("%u\n", hit.shared_size);
}
