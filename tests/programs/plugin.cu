// A module that comes and goes. Built twice, with different values of VALUE.
#include "board.h"

extern "C" __global__ void plugin(board *b)
{
	b->other[blockIdx.x] = OTHER + VALUE;
}

// For when it is built as a shared object.
extern "C" int run_plugin(unsigned blocks, board *b)
{
	plugin<<<blocks, 1>>>(b);
	return cudaStreamSynchronize(0);
}

#ifdef BALLAST
#include <utility>

#define FOUR(text) text text text text

// Data would lie elsewhere, so it is code that makes the module 2 MiB large.
template <int N> __global__ void ballast()
{
	asm volatile(FOUR(FOUR(FOUR(FOUR("nanosleep.u32 1;")))));
}

template <int... N> void *instantiate(std::integer_sequence<int, N...>)
{
	static void *kernels[] = { (void *)ballast<N>... };
	return kernels;
}

void *every_one = instantiate(std::make_integer_sequence<int, 512>());
#endif
