// A module that comes and goes. Built twice, with different values of VALUE.
#include "board.h"

extern "C" __global__ void plugin(board *b)
{
	b->other[blockIdx.x] = OTHER + VALUE;
}
