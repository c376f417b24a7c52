// Ordinary kernels, unlike the assembler's own samples, whose text it must turn back into code.
#include <cuda_fp16.h>

extern "C" __global__ void softmax(float *rows, int width)
{
	float *row = rows + (size_t)blockIdx.x * width, top = -1e30f, sum = 0;
	for (int i = threadIdx.x; i < width; i += 32)
		top = fmaxf(top, row[i]);
	for (int step = 16; step; step /= 2)
		top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
	for (int i = threadIdx.x; i < width; i += 32)
		sum += row[i] = __expf(row[i] - top);
	for (int i = threadIdx.x; i < width; i += 32)
		row[i] = erff(row[i] / sum) + tanhf(top) * powf(sum, row[0]);
}

extern "C" __global__ void orbit(double4 *bodies, double step, int count)
{
	double4 own = bodies[threadIdx.x];
	for (int i = 0; i < count; i++) {
		double x = bodies[i].x - own.x, y = bodies[i].y - own.y;
		own.z += step * bodies[i].w / pow(hypot(x, y), 3.0) * cos(atan2(y, x));
	}
	bodies[threadIdx.x] = own;
}

extern "C" __global__ void product(half *out, const half *left, const half *right, int size)
{
	__shared__ half a[16][17], b[16][17];
	int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y,
	    column = blockIdx.x * 16 + x;
	float sum = 0;
	for (int start = 0; start < size; start += 16) {
		a[y][x] = left[row * size + start + x];
		b[y][x] = right[(start + y) * size + column];
		__syncthreads();
		for (int k = 0; k < 16; k++)
			sum += __half2float(a[y][k] * b[k][x]);
		__syncthreads();
	}
	out[row * size + column] = sum;
}

extern "C" __global__ void histogram(unsigned *bins, const unsigned short *keys, size_t count,
				     unsigned long long modulus)
{
	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
	     i += gridDim.x * blockDim.x) {
		unsigned long long hash = (keys[i] ^ i << 13) * 0x9e3779b97f4a7c15ull;
		atomicOr(&bins[(hash ^ hash >> 29) % modulus], 1u << (hash >> 59));
	}
}
