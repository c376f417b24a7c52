// Blocks that fill a GPU, and stay for 10 microseconds between their two constants.
#include "board.h"

extern "C" __global__ void crowd(board *b)
{
	__shared__ volatile uint32_t kept[2];
	kept[0] = FIRST;
	for (long long start = clock64(); clock64() - start < 20000;)
		;
	kept[1] = SECOND;
	__syncthreads();
	if (threadIdx.x)
		return;
	b->first[blockIdx.x % (gridDim.x / 64)] = kept[0];
	if ((kept[0] ^ kept[1]) & 0xffff)
		b->torn = 1;
}
