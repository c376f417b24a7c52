#include "board.h"

static __device__ uint64_t nanoseconds()
{
	uint64_t now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return now;
}

static __device__ bool in_time(const board *b, uint64_t start)
{
	return !b->stop && nanoseconds() - start < LIFETIME_S * 1000000000ull;
}

static __device__ void check(board *b)
{
	// A test may just have cleared either.
	uint32_t first = b->first[blockIdx.x], second = b->second[blockIdx.x];
	if (first && second && ((first ^ second) & 0xffff))
		b->torn = 1;
}

extern "C" __global__ void once(board *b)
{
	b->first[blockIdx.x] = FIRST;
	b->second[blockIdx.x] = SECOND;
	check(b);
}

extern "C" __global__ void spin(board *b)
{
#pragma unroll 1
	for (uint64_t start = nanoseconds(); in_time(b, start);) {
		b->first[blockIdx.x] = FIRST;
		b->second[blockIdx.x] = SECOND;
		check(b);
	}
}

// Waits between its two constants until the gate opens.
extern "C" __global__ void gated(board *b)
{
	b->first[blockIdx.x] = FIRST;
#pragma unroll 1
	for (uint64_t start = nanoseconds(); !b->gate && in_time(b, start);)
		;
	b->second[blockIdx.x] = SECOND;
	check(b);
}

namespace shapes
{
template <int N> __global__ void fill(board *b)
{
	b->other[blockIdx.x] = OTHER + N;
}

template __global__ void fill<1>(board *);
template __global__ void fill<2>(board *);

__global__ void fill_more(board *b)
{
	b->other[blockIdx.x] = OTHER + 3;
}
} // namespace shapes

extern "C" __global__ void count(uint32_t *counters)
{
	counters[blockIdx.x] += 1;
}
