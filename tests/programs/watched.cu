// Kernels to look into, for pair_target. A comment at a line's end is the name that tests know it
// by.
#include "../../examples/headroom.cuh"
#include "board.h"

__device__ volatile uint32_t release;
__device__ float weights[6] = { 0.5f, 1.5f, -2.25f, 3, 4, 0.1f };
__constant__ uint32_t gain = 3;
#ifdef MANAGED
__managed__
#else
__device__
#endif
	volatile uint32_t mail = 5;

static __device__ bool in_time(uint64_t start)
{
	uint64_t now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return now - start < LIFETIME_S * 1000000000ull / 5;
}

static __device__ uint32_t thread_index()
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

extern "C" __global__ void hang(uint32_t *out, const uint32_t *in)
{
	__shared__ volatile uint32_t note[2];
	uint64_t start;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
	note[1] = 700 + blockIdx.x;
	uint32_t index = thread_index();
	asm volatile("" : "+r"(index));
	// clang-format off
#pragma unroll 1
	while (!release && mail != 77 && in_time(start)); // wait
	// clang-format on
	if (index < 4096)
		out[index] = in[index] * gain + note[1];
}

// Each thread goes round its index modulo 4 times, and then 1 in 8 takes a path of its own.
static __device__ void part_ways(uint32_t *out, const uint32_t *in)
{
	uint32_t index = thread_index(), sum = in[index];
#pragma unroll 1
	for (uint32_t i = 0; i < index % 4; i++)
		sum = sum * 0x1234567 + ((const volatile uint32_t *)in)[i]; // round
	if (index % 8 == 1)
#pragma unroll 1
		for (uint32_t i = 0; i < gain; i++)
			sum = sum * 0x7654321 + ((const volatile uint32_t *)in)[i]; // aside
	out[index] = sum ^ 0x13570000;
}

extern "C" __global__ void branchy(uint32_t *out, const uint32_t *in)
{
	part_ways(out, in);
}

extern "C" __global__ void roomy(uint32_t *out, const uint32_t *in)
{
	headroom<32>();
	part_ways(out, in);
}

extern "C" __global__ void __maxnreg__(48) tiles(uint32_t *out, const uint32_t *in)
{
	__shared__ volatile float fixed[32];
	extern __shared__ volatile uint32_t flexible[];
	uint32_t kept[28];
#pragma unroll
	for (int i = 0; i < 28; i++)
		kept[i] = ((const volatile uint32_t *)in)[i];
	if (!threadIdx.x) {
		fixed[16] = 2.5f;
		fixed[17] = weights[blockIdx.x];
		flexible[3] = 9000 + blockIdx.x;
	}
	__syncthreads();
	uint32_t value = flexible[3] ^ 0x24680000; // late
#pragma unroll
	for (int i = 0; i < 28; i++)
		value = value * kept[i] + flexible[3];
	out[thread_index()] = value;
}

struct view {
	const uint32_t *data;
};

__global__ void typed(uint32_t *out, const uint32_t *in, float *optional, int *stray, double scale,
		      long count, view inner)
{
	out[thread_index()] = in[0] + inner.data[1];
}
