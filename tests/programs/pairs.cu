// Each kernel in an old version and, with -DNEW=1, in a new one. -DONLY=N leaves all but one out,
// along with the variables that it does not use. Those marked SIMPLE run on the simulated driver.
#include <cassert>
#include <cstdint>
#include <cstdio>

#ifndef NEW
#define NEW 0
#endif
#ifndef ONLY
#define ONLY 0
#endif
#ifndef REGISTERS
#define REGISTERS 64
#endif
#define HAS(number) (ONLY == 0 || ONLY == (number))
#define SIMPLE(number) HAS(number)

#if NEW
#define ROOM
#else
#include "../../examples/headroom.cuh"
#define ROOM headroom<REGISTERS, 2048>()
#endif

#define KERNEL(name)                                                                               \
	static __device__ __forceinline__ uint32_t name##_of(uint32_t *, const uint32_t *,         \
							     uint32_t, uint32_t);                  \
	extern "C" __global__ void name(uint32_t *out, const uint32_t *in)                         \
	{                                                                                          \
		ROOM;                                                                              \
		uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;                                \
		out[i] = name##_of(out + 2048, in, i, in[i]);                                      \
	}                                                                                          \
	static __device__ __forceinline__ uint32_t name##_of(uint32_t *more, const uint32_t *in,   \
							     uint32_t i, uint32_t x)

// The program sets these before any kernel runs.
#if HAS(1)
__device__ uint32_t first_global = 1;
__constant__ uint32_t first_constant = 2;
#endif
__device__ uint32_t bias = 3;
__constant__ uint32_t gain = 4;
__constant__ uint32_t taps[8] = { 5, 6, 7, 8, 9, 10, 11, 12 };

#if SIMPLE(1)
KERNEL(arithmetic)
{
	return NEW ? x * 7 + i : x * 3 + first_global + first_constant;
}
#endif

#if SIMPLE(2)
KERNEL(existing_global)
{
	return NEW ? x * bias : x;
}
#endif

#if SIMPLE(3)
KERNEL(existing_constant)
{
	return NEW ? x * gain + taps[0] : x;
}
#endif

#if SIMPLE(4)
KERNEL(indexed_constant)
{
	return NEW ? x + taps[i & 7] : x;
}
#endif

#if SIMPLE(5)
__managed__ uint32_t managed = 13;
KERNEL(existing_managed)
{
	return NEW ? x * managed : x + managed;
}
#endif

#if SIMPLE(6)
#if NEW
__device__ uint32_t calls[512] = { 40 };
#endif
KERNEL(new_global)
{
#if NEW
	x += ++calls[i];
#endif
	return x + bias;
}
#endif

#if SIMPLE(7)
#if NEW
__constant__ uint32_t offset = 77;
#endif
KERNEL(new_constant)
{
#if NEW
	x = x * gain + offset;
#endif
	return x;
}
#endif

#if SIMPLE(8)
#if NEW
__constant__ uint32_t weights[4] = { 3, 1, 4, 15 };
#endif
KERNEL(new_table_beside_old)
{
#if NEW
	x *= weights[i & 3];
#endif
	return x + taps[i & 7];
}
#endif

#if SIMPLE(9)
KERNEL(address_of_constant)
{
	const uint32_t *volatile pointer = NEW ? taps : in;
	return pointer[i & 7];
}
#endif

#if SIMPLE(10)
KERNEL(print)
{
	if (NEW && i == 1)
		printf("thread %u has %u\n", i, x);
	return x + NEW;
}
#endif

#if SIMPLE(11)
KERNEL(assertion)
{
	if (NEW)
		assert(x != 0xdeadbeef && bias != 1004);
	return x + NEW;
}
#endif

#define CASES(x)                                                                                   \
	case 0:                                                                                    \
		x += in[4];                                                                        \
		break;                                                                             \
	case 1:                                                                                    \
		x *= in[7];                                                                        \
		break;                                                                             \
	case 2:                                                                                    \
		x ^= in[9];                                                                        \
		break;                                                                             \
	case 3:                                                                                    \
		x -= in[11];                                                                       \
		break;                                                                             \
	case 4:                                                                                    \
		x |= in[12];                                                                       \
		break;                                                                             \
	case 5:                                                                                    \
		x &= in[14];                                                                       \
		break;                                                                             \
	case 6:                                                                                    \
		x = in[15] * 5 + i;                                                                \
		break;

#if SIMPLE(12)
KERNEL(jump_table)
{
	switch (NEW ? (x + i) & 7 : 9) {
		CASES(x)
	}
	return x;
}
#endif

#if HAS(13)
KERNEL(uniform_jump_table)
{
	for (uint32_t round = 0; NEW && round < (in[1] & 7) + 8; round++) {
		switch ((round + gridDim.x) & 7) {
			CASES(x)
		}
		__syncthreads();
	}
	return x;
}
#endif

#if SIMPLE(14)
KERNEL(stack_array)
{
	volatile uint32_t local[32];
	for (int k = 0; NEW && k < 32; k++)
		local[k] = in[k] + i;
	return NEW ? local[x & 31] : x;
}
#endif

#if SIMPLE(15)
KERNEL(ten_times_larger)
{
#pragma unroll
	for (uint32_t k = 0; k < (NEW ? 1200 : 1); k++)
		x = (x ^ k) * 0x9e3779b1 + i;
	return x;
}
#endif

#if SIMPLE(16)
static __device__ __noinline__ uint32_t helper(uint32_t x)
{
	return NEW ? x * 9 + bias : x + 1;
}
KERNEL(changed_callee)
{
	return helper(x) + helper(i);
}
#endif

#if SIMPLE(17)
static __device__ __noinline__ uint32_t twice(uint32_t x)
{
	return 2 * x;
}
static __device__ __noinline__ uint32_t thrice(uint32_t x)
{
	return 3 * x;
}
__device__ uint32_t (*operations[2])(uint32_t) = { twice, thrice };
KERNEL(through_pointers)
{
	return NEW ? operations[~i & 1](x) + operations[0](i) : operations[i & 1](x);
}
#endif

#if HAS(18)
KERNEL(string_literal)
{
	return (NEW ? "the new text here" : "an older sentence")[x % 17];
}
#endif

#if HAS(19)
KERNEL(float_maths)
{
	float f = x * 1234.5f;
	return __float_as_uint(NEW ? sinf(f * f) + powf(f, 0.3f) / logf(f + 2) : f);
}
#endif

#if HAS(20)
KERNEL(double_maths)
{
	double d = NEW ? cos(x * 1e9) + exp(1 / (x + 1.0)) + sqrt(x + 0.5) : x;
	more[i] = __double2loint(d);
	return __double2hiint(d);
}
#endif

#if HAS(21)
KERNEL(static_shared)
{
#if NEW
	__shared__ uint32_t tile[256];
	tile[threadIdx.x] = x;
	__syncthreads();
	x = tile[blockDim.x - 1 - threadIdx.x];
#endif
	return x;
}
#endif

#if HAS(22)
KERNEL(dynamic_shared)
{
	extern __shared__ uint32_t given[];
	given[threadIdx.x] = x;
	__syncthreads();
	return given[threadIdx.x ^ (NEW ? 37 : 1)];
}
#endif

#if HAS(23)
KERNEL(shuffles)
{
	for (int step = NEW ? 16 : 0; step; step /= 2)
		x += __shfl_xor_sync(~0u, x, step);
	return x;
}
#endif

#if HAS(24)
KERNEL(votes)
{
	return NEW ? __ballot_sync(~0u, x & 1) ^ __match_any_sync(~0u, x & 3) : x;
}
#endif

#if HAS(25)
KERNEL(tensor_cores)
{
	float d[4] = { 1, 2, 3, 4 };
	uint32_t halves = 0x3c003c00 | (x & 0x3ff) << 16 | (i & 0x3ff);
#if NEW
	asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, "
	    "{%0,%1,%2,%3};"
	    : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
	    : "r"(halves));
#endif
	return __float_as_uint(d[0] + d[1] + d[2] + d[3]) + halves;
}
#endif

#if HAS(26)
KERNEL(atomics)
{
	NEW ? atomicAdd(&more[x & 15], i) : atomicMax(&more[x & 7], i);
	return x;
}
#endif

#if HAS(27)
KERNEL(divergent_loop)
{
	uint32_t steps = 0;
	for (x += 1; NEW && x != 1 && steps < 500; steps++)
		x = x & 1 ? 3 * x + 1 : x / 2;
	return steps + x;
}
#endif

#if HAS(28)
KERNEL(heap)
{
	volatile uint32_t *block = NEW && i < 8 ? static_cast<uint32_t *>(malloc(16)) : nullptr;
	if (!block)
		return x;
	block[1] = x * 3;
	x = block[1];
	free(const_cast<uint32_t *>(block));
	return x;
}
#endif

#if HAS(29)
KERNEL(too_many_registers)
{
	constexpr int count = NEW ? 80 : 1;
	uint32_t values[count];
#pragma unroll
	for (int k = 0; k < count; k++)
		values[k] = const_cast<volatile uint32_t *>(in)[i + k];
#pragma unroll
	for (int k = count; k--;)
		const_cast<volatile uint32_t *>(more)[i] = x = x * 31 + values[k];
	return x;
}
#endif
