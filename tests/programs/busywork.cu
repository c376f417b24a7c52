// A kernel whose time is proportional to ROUNDS, and whose result does not depend on that or
// ADDEND.
extern "C" __global__ void busywork(unsigned *result)
{
	unsigned state = threadIdx.x + 1;
#pragma unroll 1
	for (int i = 0; i < ROUNDS; i++)
		state = state * state + ADDEND;
	result[threadIdx.x] = state != 0x9e3779b9; // true in all, which the compiler cannot know
}
