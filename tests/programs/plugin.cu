// A module that comes and goes. Built twice, with different values of VALUE.
#include "board.h"

extern "C" __global__ void plugin(board *b)
{
	b->other[blockIdx.x] = OTHER + VALUE;
}

#ifdef BALLAST
#define FOUR(text) text text text text

// Data would lie elsewhere, so it is code that makes the module large.
extern "C" __global__ void ballast()
{
#pragma unroll
	for (int i = 0; i < BALLAST / 64; i++)
		asm volatile(FOUR(FOUR(FOUR("pmevent 1;"))));
}
#endif
