// Sums two power series for each element. Nearly all of its time goes into arithmetic.
#ifndef ROUNDS
#define ROUNDS 500
#endif

extern "C" __global__ void series(const float *in, float *out)
{
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
	float x = in[i], even = 1, odd = x;
#pragma unroll 1
	for (int round = 0; round < ROUNDS; round++) {
#pragma unroll
		for (int term = 1; term <= 8; term++) {
			even = even * x + 1.0f / term;
			odd = odd * x + even;
		}
	}
	out[i] = even + odd;
}
