// Kernels with what an insertion must keep intact: a loop, calls, and a jump table.
#include "board.h"

static __device__ __noinline__ uint32_t triple(uint32_t value)
{
	return value * 3 + 0x50;
}

// The count comes from memory, so that the loop stays one.
extern "C" __global__ void plugin(board *b)
{
	uint32_t value = 0x100;
#pragma unroll 1
	for (uint32_t i = b->stop; i < 3; i++)
		value = triple(value) + 0x7;
	b->other[blockIdx.x] = triple(value);
}

extern "C" __global__ void table(board *b)
{
	uint32_t value = OTHER;
	asm volatile("{ ways: .branchtargets one, two; brx.idx %1, ways;"
		     "one: add.u32 %0, %0, 0x11; st.volatile.u32 [%2], %0; bra done;"
		     "two: st.volatile.u32 [%2], %1; add.u32 %0, %0, 0x22; done: }"
		     : "+r"(value)
		     : "r"(b->stop), "l"(&b->other[MOST_BLOCKS - 1]));
	b->other[blockIdx.x] = value;
}
