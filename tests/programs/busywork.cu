// A kernel whose time is proportional to ROUNDS, and whose result does not depend on that.
extern "C" __global__ void busywork(unsigned *result)
{
	unsigned state = threadIdx.x + 1;
#pragma unroll 1
	for (int i = 0; i < ROUNDS; i++)
		state = state * state + 12345 | 1;
	result[threadIdx.x] = state != 0;
}
