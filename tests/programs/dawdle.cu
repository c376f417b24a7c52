// A kernel that takes a known time. All but its last block leave early, by an exit of their own.
#include "board.h"

static __device__ uint32_t now()
{
	uint64_t nanoseconds;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
	return (uint32_t)nanoseconds;
}

extern "C" __global__ void once(board *b)
{
	b->first[blockIdx.x] = FIRST;
	if (blockIdx.x + 1 < gridDim.x)
		return;
#pragma unroll 1
	for (uint32_t start = now(); now() - start < NANOSECONDS;)
		;
}
