// scale.cu for another launch: a block of THREADS threads for each 2 * THREADS values, and
// ROOM_BYTES of dynamic shared memory. It has static shared memory and a barrier too.
#ifndef THREADS
#define THREADS 64
#define ROOM_BYTES 60000
#endif

extern "C" __global__ void scale(const float *in, float *out)
{
	__shared__ float lower[THREADS];
	extern __shared__ float room[];
	float *upper = room + ROOM_BYTES / sizeof(float) - THREADS;
	unsigned start = blockIdx.x * 2 * THREADS, other = THREADS - 1 - threadIdx.x;
	lower[threadIdx.x] = in[start + threadIdx.x];
	upper[threadIdx.x] = in[start + THREADS + threadIdx.x];
	__syncthreads();
	out[start + other] = lower[other] * 1027.0f;
	out[start + THREADS + other] = upper[other] * 1027.0f;
}
