// Kernels for trial_target.py. The simulated driver, a test double, can run them all.
#ifndef GAIN
#define GAIN 3.0f
#endif
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__constant__ float weight = 1;
__device__ unsigned calls;

extern "C" __global__ void scale(const float *in, float *out, int n)
{
	int i = INDEX;
	if (i < n)
		out[i] = in[i] * GAIN; // store
}

extern "C" __global__ void weighted(const float *in, float *out, int n)
{
	int i = INDEX;
	if (i < n)
		out[i] = in[i] * weight;
	if (!i)
		calls++;
}

extern "C" __global__ void indirect(float *const *table, float *, int n)
{
	int i = INDEX;
	if (i < n)
		table[1][i] = table[0][i] * GAIN;
}

extern "C" __global__ void packed(unsigned long long flipped, float *out, int n)
{
	int i = INDEX;
	if (i < n)
		out[i] = ((const float *)~flipped)[i] * GAIN;
}

// Its input lies in the host's memory, far from all else.
extern "C" __global__ void wild(unsigned long long flipped, float *out, int)
{
	out[INDEX] = *(const float *)~flipped * GAIN;
}

extern "C" __global__ void idle(const float *in, float *out, int n)
{
	if (n < 0)
		*out = *in * GAIN;
}

extern "C" __global__ void ncclDevKernel_Generic(const float *in, float *out, int)
{
	out[INDEX] = in[INDEX] * GAIN;
}
