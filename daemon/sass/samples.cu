// Compiled for an architecture when the assembler first meets it, and never run. nvdisasm's text
// leaves some bits out, and this code shows what the compiler puts there. Variety is all that
// counts. It uses none of the toolkit's headers, since NVRTC may come without them.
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

__device__ float through_half(float x)
{
	asm("{ .reg .b16 h; cvt.rn.f16.f32 h, %0; cvt.f32.f16 %0, h; }" : "+f"(x));
	return x;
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
			   (T)(long long)x + (T)m + (float)x + (double)(float)y + through_half(x) +
			   (T)(unsigned char)y + __saturatef(x) + (x == a);
}

// Runs PTX that leaves a result in %0. The PTX has the inputs x, y and f in registers, with the
// halves of x and y in x0, x1, y0 and y1; the parameters %3 (32 bits), %4 (64 bits) and %5 (a
// pointer); the predicate q; and the 16-bit register h.
#define SAMPLE(text)                                                                               \
	asm volatile("{ .reg .pred q; .reg .b16 h, x0, x1, y0, y1; .reg .b32 x, y, t<4>;"          \
		     ".reg .f32 f; .reg .f64 d<4>; mov.b32 x, %1; mov.b32 y, %2; mov.b32 f, %2;"   \
		     "mov.b32 {x0, x1}, x; mov.b32 {y0, y1}, y; setp.ne.u32 q, %3, 0;"             \
		     "mov.b32 %0, x;" text "; }"                                                   \
		     : "=r"(*out++)                                                                \
		     : "r"(in[threadIdx.x]), "r"(in[threadIdx.x + 32]), "r"(n), "l"(wide), "l"(in) \
		     : "memory")
#define SAMPLES(name)                                                                              \
	__global__ void name(unsigned *out, const unsigned *in, unsigned n, uint64_t wide)

SAMPLES(halves)
{
	SAMPLE("fma.rn.f16x2 %0, x, y, %3");
	SAMPLE("add.f16x2 x, x, %3; mov.b32 y, {y1, y0}; mul.rn.f16x2 %0, x, y");
	SAMPLE("setp.gt.f16 q, x0, y0; abs.f16x2 t0, y; set.eq.f16x2.f16x2 t0, x, t0;"
	       "selp.b32 %0, t0, y, q");
	SAMPLE("cvt.f32.f16 f, x0; cvt.f32.f16 t0, y1; fma.rn.f32 f, f, %3, t0;"
	       "cvt.rn.f16.f32 h, f; cvt.rn.f16.f32 x0, %3; mov.b32 %0, {x0, h}");
	SAMPLE("cvt.rm.f16.f32 h, f; mov.b32 %0, {x0, h}");
#if __CUDA_ARCH__ >= 800
	SAMPLE("max.f16x2 %0, x, y");
	SAMPLE("fma.rn.bf16x2 x, x, y, %3; abs.bf16x2 y, y; max.bf16x2 %0, x, y");
	SAMPLE("cvt.rn.bf16.f32 h, f; cvt.rn.bf16.f32 x0, %3; mov.b32 %0, {x0, h}");
#endif
#if __CUDA_ARCH__ >= 900
	SAMPLE("add.bf16x2 x, x, %3; mov.b32 y, {y1, y0}; mul.rn.bf16x2 %0, x, y");
	SAMPLE("setp.gt.bf16 q, x0, y0; abs.bf16x2 t0, y; set.eq.bf16x2.bf16x2 t0, x, t0;"
	       "selp.b32 %0, t0, y, q");
	SAMPLE("cvt.f32.bf16 f, x0; cvt.f32.bf16 t0, y1; fma.rn.f32 %0, f, %3, t0");
#endif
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
	atomicAdd((int *)shared + threadIdx.y, 1);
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

SAMPLES(tensors)
{
#if __CUDA_ARCH__ >= 750
	SAMPLE("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, t1, t2, t3}, [x]");
	SAMPLE("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, t1, t2, t3}, {x, y}, {y},"
	       "{x, y, f, f}");
	SAMPLE("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, t1}, {x}, {y}, {x, y}");
#endif
#if __CUDA_ARCH__ >= 800
	SAMPLE("cp.async.cg.shared.global [x], [%5], 16; cp.async.ca.shared.global [y], [%4], 8;"
	       "cp.async.commit_group; cp.async.wait_group 0");
	SAMPLE("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, t1, t2, t3}, {x, y, x, y},"
	       "{y, x}, {x, y, f, f}");
	SAMPLE("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, t1, t2, t3}, {x, y}, {y},"
	       "{x, y, x, y}");
	SAMPLE("mov.b64 d0, {x, y}; mov.b64 d1, {y, x};"
	       "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d2, d3}, {d0}, {d1}, {d0, d1};"
	       "mov.b64 {%0, t0}, d2");
#endif
}

#if __CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
SAMPLES(recent)
{
	SAMPLE("cvt.rn.satfinite.e4m3x2.f32 h, f, %3; cvt.rn.f16x2.e4m3x2 %0, h");
	SAMPLE("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0, t1, t2, t3}, {x, y, x, y},"
	       "{y, x}, {x, y, f, f}");
#if __CUDA_ARCH__ >= 900
	SAMPLE("multimem.ld_reduce.relaxed.sys.global.add.u32 %0, [%5]");
#endif
#if __CUDA_ARCH_SPECIFIC__ >= 1000 && __CUDA_ARCH_SPECIFIC__ < 1200
	SAMPLE("tcgen05.mma.cta_group::1.kind::f16 [%3], %4, %5, %3, q");
	SAMPLE("tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale [%3], %4, %5, %3, [%3], [%3], "
	       "q");
	SAMPLE("tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale [%3], [%3], %5, %3, [%3], "
	       "[%3], q");
#endif
}
#endif

#if defined __CUDA_ARCH_FEAT_SM90_ALL || __CUDA_ARCH_SPECIFIC__
__global__ void __launch_bounds__(384, 1) roles(float *out)
{
	if (threadIdx.x < 128)
		asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
	else
		asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
	out[threadIdx.x]++;
}
#endif

#define INTEGERS(T) template __global__ void integers(T *, const T *, T, T, int)
#define REALS(T) template __global__ void reals(T *, const T *, T, int, long long)
#define MEMORY(T) template __global__ void memory(T *, const T *, T **, volatile int *, int)
#define ATOMICS(T) template __global__ void atomics(T *, T **, T, int)

INTEGERS(int);
INTEGERS(unsigned);
INTEGERS(long long);
INTEGERS(uint64_t);
REALS(float);
REALS(double);
MEMORY(unsigned char);
MEMORY(int);
MEMORY(double);
MEMORY(int4);
ATOMICS(int);
ATOMICS(float);
ATOMICS(double);
