/* Parameter lists for test_reshape.c. Nothing launches these kernels. */
#include <cstddef>

enum Mode { PLAIN, FAST };
struct Pair {
	int first, second;
};

__global__ void gemm(int M, int N, float alpha, const float *A, float *C, size_t pitch)
{
}

__global__ void __launch_bounds__(256)
	tiled(int m, int n, float alpha, const float *a, float *c, size_t pitch)
{
}

__global__ void narrow(float *C, unsigned short tiles, double scale, Mode mode)
{
}

__global__ void records(Pair pair, Mode mode)
{
}

extern "C" __global__ void plain(float *out, unsigned count, float factor)
{
}

extern "C" __global__ void plain_too(float *out, unsigned count, float factor)
{
}

extern "C" __global__ void bare()
{
}

__global__ void twin(const float *in, int rows)
{
}

__global__ void twin(float *out, int columns)
{
}

namespace inner
{
__global__ void twin(float *out, int depth)
{
}
} // namespace inner

template <typename T, int WIDTH> __global__ void fill(T *out, T value, int length)
{
}
template __global__ void fill<float, 4>(float *, float, int);
