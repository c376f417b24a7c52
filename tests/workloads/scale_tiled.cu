// scale.cu for another launch: blocks of 64 threads, a block for each 128 values, and 60,000 bytes
// of dynamic shared memory. It has static shared memory and a barrier too.
extern "C" __global__ void scale(const float *in, float *out)
{
	__shared__ float lower[64];
	extern __shared__ float room[];
	float *upper = room + 60000 / sizeof(float) - 64;
	unsigned start = blockIdx.x * 128, other = 63 - threadIdx.x;
	lower[threadIdx.x] = in[start + threadIdx.x];
	upper[threadIdx.x] = in[start + 64 + threadIdx.x];
	__syncthreads();
	out[start + other] = lower[other] * 1027.0f;
	out[start + 64 + other] = upper[other] * 1027.0f;
}
