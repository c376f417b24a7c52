// A kernel with a tile in dynamic shared memory. Each macro plants one mistake in it.
#ifndef TILE
#define TILE 1024
#endif

extern "C" __global__ void mirror(float *in, float *out, int n)
{
	extern __shared__ float tile[];
	int base = blockIdx.x * TILE;
#ifdef EMPTY
	return;
#endif
#ifdef HALF_OF_THE_OUTPUT
	n /= 2;
#endif
#ifdef ENDLESS
	// It ends by itself, should nothing else end it.
	for (long long start = clock64(); clock64() - start < 40000000000LL;)
		;
#endif
	for (int i = threadIdx.x; i < TILE; i += blockDim.x)
		tile[i] = in[base + i] / 7; // load
#ifndef NO_BARRIER
	__syncthreads();
#endif
	for (int i = threadIdx.x; i < TILE && base + i < n; i += blockDim.x) {
		float value = tile[TILE - 1 - i] + tile[i];
#ifdef LOW_PRECISION
		value = __uint_as_float(__float_as_uint(value) & ~0xfffU);
#endif
#ifdef ONE_NAN
		value = base + i == 777 ? __uint_as_float(0x7fc00000) : value;
#endif
#ifdef CHANGED_INPUT
		in[base + i] *= base + i == 1234 ? 1.0001f : 1;
#endif
#ifdef OUT_OF_BOUNDS
		if (blockIdx.x == 3 && i == 37)
			out[1LL << 33] = value; // stray
#endif
		out[base + i] = value;
	}
}
