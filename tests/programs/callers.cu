// Kernels around one device function. -DPOINTER has them call it through a stored pointer too.
#include "board.h"

#ifndef VERSION
#define VERSION 0
#endif

__device__ uint32_t zero;

__device__ __noinline__ uint32_t value(uint32_t base)
{
	return base * (zero + 1) + VERSION;
}

static __device__ uint32_t inlined_sum(uint32_t a, uint32_t b)
{
	return a + b;
}

#ifdef POINTER
__device__ uint32_t (*stored)(uint32_t) = value;
#else
#define stored value
#endif

static __device__ uint64_t nanoseconds()
{
	uint64_t now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return now;
}

extern "C" __global__ void once(board *b)
{
	b->first[blockIdx.x] = value(FIRST);
	b->second[blockIdx.x] = stored(SECOND);
}

extern "C" __global__ void spin(board *b)
{
#pragma unroll 1
	for (uint64_t start = nanoseconds();
	     !b->stop && nanoseconds() - start < LIFETIME_S * 1000000000ull;) {
		b->first[blockIdx.x] = value(FIRST);
		b->second[blockIdx.x] = stored(SECOND);
	}
}

extern "C" __global__ void count(uint32_t *counters)
{
	counters[blockIdx.x] = inlined_sum(counters[blockIdx.x], 1);
}

__device__ uint32_t launches[MOST_WAVE_BLOCKS];
__device__ volatile uint32_t versions[8];

// Each block compares its version with that of an earlier block of the same launch.
extern "C" __global__ void waves(board *b)
{
#ifdef CALLING
	uint32_t own = value(FIRST);
#else
	uint32_t own = FIRST + VERSION;
#endif
	uint32_t launch = ++launches[blockIdx.x], mark = launch << 16 | (own & 0xffff);
	uint32_t earlier = versions[launch & 7];
	if (earlier != mark && !((earlier ^ mark) >> 16))
		b->torn = 1;
	versions[launch & 7] = mark;
	if (blockIdx.x < MOST_BLOCKS)
		b->first[blockIdx.x] = own;
}
