// Compiled for an architecture when the assembler first meets it, and never run. nvdisasm's text
// leaves some bits out, and this code shows what the compiler puts there. Variety is all that
// counts.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>
#include <stdint.h>
#include <stdio.h>

__constant__ float table[64];

template <typename T> __global__ void integers(T *out, const T *in, T a, T b, int n)
{
	T x = in[threadIdx.x], y = in[blockIdx.x * n + threadIdx.y],
	  u = a * b + (a >> 3) - blockIdx.y;
	for (int i = 0; i < n; i += gridDim.x) {
		T z = in[i * blockDim.x + threadIdx.x];
		x = x * y + z - (z << 4) + a;
		y = (x < z && y != b ? x / (z | 1) : x % 7) ^ (~y & z) ^ (x >> y);
		u = (u < b ? u * 5 + i : u - a) ^ (u << (i & 7)) ^ (u & 0xff00);
		u = min(u, a) + max(u + i, (T)63);
		out[i + u] = (x > y ? x : y) + (z < a ? z : a) - x - (y >= 17 || z == 0);
	}
	out[a] = u + __popcll(x) + __clzll(y) + __brev(x) + __ffs(y) + __byte_perm(x, y, 0x5410) +
		 __mulhi(x, y) + __umul64hi(x, y) + __popc(a) + __clz(b) + __brev(a) + abs((int)x) +
		 a / b + (int8_t)u + __sad(x, y, 1);
}

template <typename T>
__global__ void reals(T *out, const T *__restrict__ in, T a, int n, long long m)
{
	T x = in[threadIdx.x], y = in[n + threadIdx.x], local[40];
	for (int i = 0; i < n; i++) {
		local[i % 40] = x * a + y;
		x = x > y || isnan(x) ? fabs(x) - y : fmin(x, a) / y + table[i];
		y = sqrt(y) + exp(x) * (T)1.5 + floor(x) + fmax(-x, y) + rsqrt(a * a + 1) + (T)i;
	}
	out[threadIdx.x] = local[n] + sin(x) + log(y) + (T)(int)x + (T)(unsigned)y +
			   (T)(long long)x + (T)m + (float)x + (double)(float)y +
			   __half2float(__float2half(x)) + (T)(unsigned char)y + __saturatef(x) +
			   (x == a);
}

template <typename T, typename T2> __global__ void halves(T2 *out, const T2 *in, T2 a, float f)
{
	T2 x = in[threadIdx.x], y = in[threadIdx.x + 32];
#if __CUDA_ARCH__ >= 800
	out[0] = __hfma2(x, y, a);
#else
	out[0] = x * y + a;
#endif
	out[1] = __hmul2(__hadd2(x, a), __lowhigh2highlow(y));
	out[2] = __hgt(x.x, y.y) ? __hmax2(x, y) : __heq2(x, __habs2(y));
	out[3] = T2(T(f), T(f * (float)x.x + (float)y.y));
	out[4].x = T(fabsf((float)y.x * f));
}

template <typename T>
__global__ void memory(T *out, const T *in, T **pointers, volatile int *flag, int n)
{
	__shared__ T tile[256];
	T local[16];
	tile[threadIdx.x] = in[threadIdx.x];
	tile[n] = __ldg(in + blockIdx.x);
	tile[3] = in[7];
	for (int i = 0; i < n; i++)
		local[i & 15] = tile[i + threadIdx.x];
	__syncthreads();
	T *either = n ? tile : pointers[threadIdx.x];
	either[n] = either[threadIdx.x + 1];
	out[threadIdx.x] = local[n];
	out[n] = tile[blockIdx.x];
	out[1] = tile[5];
	while (!*flag)
		__nanosleep(n);
	*flag = 2;
}

template <typename T> __global__ void atomics(T *out, T **pointers, T a, int n)
{
	__shared__ T shared[64];
	T *either = n ? shared : *pointers;
	atomicAdd(out + threadIdx.x, a);
	atomicMax((int *)out + threadIdx.y, n + threadIdx.x);
	__threadfence();
	out[1] = atomicAdd(out + n, a) + atomicAdd(shared + threadIdx.x, a) +
		 atomicAdd(either + threadIdx.x, a);
	__threadfence_block();
	out[2] = atomicCAS((int *)out + threadIdx.x, n, 1) + atomicMax((int *)shared, n) +
		 atomicExch((int *)out, n) + atomicCAS((int *)either, n, 2);
}

__device__ __noinline__ int called(int x, int *out)
{
	while (out[x] != x)
		x = out[x];
	return x;
}

__device__ __noinline__ int also_called(int x, int *out)
{
	return out[x];
}

__global__ void warps(int *out, int n, unsigned mask)
{
	int x = out[threadIdx.x];
	switch (x) {
	case 0:
		x = __shfl_sync(mask, x, n);
		break;
	case 1:
		x = __shfl_xor_sync(~0u, n, 1) + __shfl_up_sync(mask, x, 2);
		break;
	case 2:
		x = __ballot_sync(mask, out[3]);
		break;
	case 3:
		x = __any_sync(~0u, out[n]) + __all_sync(mask, n);
		break;
	case 4:
		x = __match_any_sync(mask, out[5]) + __activemask();
		break;
	case 5:
		x = called(n, out);
		break;
	case 6:
		x = (n ? called : also_called)(out[n], out);
		break;
	case 7:
		x = clock() + clock64() + __dp4a(n, out[2], x);
		break;
	case 8:
		__trap();
	}
	__syncwarp();
	x += __syncthreads_or(x) + __syncthreads_count(n) + __shfl_down_sync(~0u, x, 16) +
	     __ballot_sync(~0u, x > n);
#if __CUDA_ARCH__ >= 800
	x += __reduce_add_sync(~0u, x) + __reduce_max_sync(~0u, x);
#endif
	out[threadIdx.x] = x;
	if (x == n)
		printf("%d", x);
}

template <typename In, typename Sum, int M, int N, int K>
__device__ void multiply(Sum *out, const In *in)
{
	using namespace nvcuda::wmma;
	__shared__ __align__(32) In tile[1024];
	__pipeline_memcpy_async(tile + 16 * threadIdx.x, in + 16 * threadIdx.x, 16);
	__pipeline_memcpy_async(tile + 4 * threadIdx.y, in + 4 * blockIdx.x, 8);
	__pipeline_commit();
	__pipeline_wait_prior(0);
	fragment<matrix_a, M, N, K, In, row_major> a;
	fragment<matrix_b, M, N, K, In, col_major> b;
	fragment<accumulator, M, N, K, Sum> sum;
	fill_fragment(sum, 0);
	load_matrix_sync(a, tile, 16);
	load_matrix_sync(b, tile + 256, 16);
	mma_sync(sum, a, b, sum);
	mma_sync(sum, a, b, sum);
	store_matrix_sync(out, sum, 16, mem_row_major);
}

__global__ void tensors(void *out, const void *in)
{
	multiply<half, float, 16, 16, 16>((float *)out, (const half *)in);
#if __CUDA_ARCH__ >= 800
	multiply<signed char, int, 16, 16, 16>((int *)out, (const signed char *)in);
	multiply<double, double, 8, 8, 4>((double *)out, (const double *)in);
#endif
}

void *instances[] = {
	(void *)integers<int>,	       (void *)integers<unsigned>,
	(void *)integers<long long>,   (void *)integers<uint64_t>,
	(void *)reals<float>,	       (void *)reals<double>,
	(void *)halves<half, half2>,   (void *)halves<nv_bfloat16, nv_bfloat162>,
	(void *)memory<unsigned char>, (void *)memory<int>,
	(void *)memory<double>,	       (void *)memory<int4>,
	(void *)atomics<int>,	       (void *)atomics<float>,
	(void *)atomics<double>,
};
