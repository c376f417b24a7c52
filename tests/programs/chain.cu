// The kernels of chain_target.py. Each reads what the one before it wrote.
#include <assert.h>

#define STAGE(name) extern "C" __global__ void name(const float *in, float *out, const int *places)

__device__ int own_index()
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

STAGE(first)
{
	out[own_index()] = in[own_index()] * 3; // the first read
}

STAGE(square)
{
	float squared = __fmul_rn(in[own_index()], in[own_index()]); // the overflow
	float nothing = __fmul_rn(squared, 0);			     // the NaN
	out[own_index()] = __fadd_rn(nothing, in[own_index()]);
}

STAGE(pass_on)
{
	out[own_index()] = in[own_index()] + 1;
}

__device__ __forceinline__ void put(float *out, int place, float value)
{
	out[place] = value; // the stray store
}

STAGE(scatter)
{
	put(out, places[own_index()], in[own_index()] + 1); // its call
}

STAGE(trapping)
{
	if (places[own_index()] >= 1 << 20)
		asm volatile("trap;"); // trapping's fault
	out[own_index()] = 0;
}

// The simulated driver cannot run these.
STAGE(asserting)
{
	assert(places[own_index()] < 1 << 20); // asserting's fault
}

STAGE(misaligned)
{
	*(int *)((char *)out + (places[own_index()] >> 28)) = 0; // misaligned's fault
}

STAGE(in_shared)
{
	__shared__ volatile float tile[1024];
	tile[min(places[own_index()], 1 << 17)] = 1; // in_shared's fault
}

STAGE(gather)
{
	out[own_index()] = in[places[own_index()]]; // gather's fault
}
