// Kernels that tell how they were launched, for launch_target. -DVERSION=2 or 3 makes new code.
#include "shapes.h"

#ifndef VERSION
#define VERSION 1
#endif

__device__ uint32_t bias = 3;
// A redirect to a cubin cannot share a constant.
#if VERSION == 2
constexpr uint32_t gain = 4;
#else
__constant__ uint32_t gain = 4;
#endif

#define SPECIAL(to, name) asm("mov.u32 %0, %%" name ";" : "=r"(to))

static __device__ __forceinline__ bool is_first()
{
	return !(blockIdx.x | blockIdx.y | blockIdx.z | threadIdx.x | threadIdx.y | threadIdx.z);
}

static __device__ __forceinline__ void tell(struct log *log, uint32_t version, uint32_t n,
					    uint32_t small, uint64_t wide)
{
	if (!is_first())
		return;
	// The compiler would gather a warp's additions, were they all alike.
	uint32_t index = atomicAdd(&log->count + threadIdx.x, 1);
	sighting own = { version,
			 n,
			 small,
			 (uint32_t)wide,
			 (uint32_t)(wide >> 32),
			 { gridDim.x, gridDim.y, gridDim.z },
			 { blockDim.x, blockDim.y, blockDim.z },
			 { 1, 1, 1 },
			 0,
			 bias,
			 gain };
#if __CUDA_ARCH__ >= 900
	SPECIAL(own.cluster[0], "cluster_nctaid.x");
	SPECIAL(own.cluster[1], "cluster_nctaid.y");
	SPECIAL(own.cluster[2], "cluster_nctaid.z");
#endif
	SPECIAL(own.shared, "dynamic_smem_size");
	log->sightings[index % MOST_SIGHTINGS] = own;
}

extern "C" __global__ void report(struct log *log, uint32_t n, uint16_t small, uint64_t wide)
{
	tell(log, VERSION, n, small, wide);
}

extern "C" __global__ void bystander(struct log *log, uint32_t n, uint16_t small, uint64_t wide)
{
	tell(log, 100, n, small, wide);
}

// It has the name of a communication kernel.
extern "C" __global__ void ncclDevKernel_report(struct log *log, uint32_t n, uint16_t small,
						uint64_t wide)
{
	tell(log, 200 + VERSION, n, small, wide);
}

// Kernels could launch it, since they can find its address.
extern "C" __global__ void pointed(struct log *log, uint32_t n, uint16_t small, uint64_t wide)
{
	tell(log, 300 + VERSION, n, small, wide);
}
__device__ decltype(pointed) *pointer = pointed;

template <int N> __global__ void variant(struct log *log, uint32_t n, uint16_t small, uint64_t wide)
{
	tell(log, 400 + 10 * N + VERSION, n, small, wide);
}
template __global__ void variant<1>(struct log *, uint32_t, uint16_t, uint64_t);
template __global__ void variant<2>(struct log *, uint32_t, uint16_t, uint64_t);

extern "C" __global__ void ordered(turns *turns, uint32_t ticket, uint32_t mask)
{
	if (!is_first())
		return;
	turns->out_of_order += (turns->count++ & mask) != ticket;
	turns->widths[VERSION] |= 1u << gridDim.x;
}

// What can stand in for `report`.
#if VERSION > 1
extern "C" __global__ void __launch_bounds__(64)
	bounded(struct log *log, uint32_t n, uint16_t small, uint64_t wide)
{
	tell(log, 10 + VERSION, n, small, wide);
}

extern "C" __global__ void roomy(struct log *log, uint32_t n, uint16_t small, uint64_t wide)
{
	__shared__ volatile uint32_t tile[512];
	if (is_first())
		tile[n % 512] = 20 + VERSION;
	tell(log, tile[n % 512], n, small, wide);
}

extern "C" __global__ void elastic(struct log *log, uint32_t n, uint16_t small, uint64_t wide)
{
	extern __shared__ volatile uint32_t dynamic[];
	if (is_first())
		*dynamic = 50 + VERSION;
	tell(log, *dynamic, n, small, wide);
}

extern "C" __global__ void reordered(uint64_t wide, uint32_t n, struct log *log)
{
	tell(log, 30 + VERSION, n, 0, wide);
}

#if __CUDA_ARCH__ >= 900
#define IN_PAIRS __cluster_dims__(2, 1, 1)
#else
#define IN_PAIRS
#endif
extern "C" __global__ void IN_PAIRS paired(struct log *log, uint32_t n, uint16_t small,
					   uint64_t wide)
{
	tell(log, 40 + VERSION, n, small, wide);
}

#if __CUDA_ARCH__ >= 900 && defined(__block_size__)
extern "C" __global__ void __block_size__((64, 1, 1), (2, 1, 1))
	counted(struct log *log, uint32_t n, uint16_t small, uint64_t wide)
{
	tell(log, 60 + VERSION, n, small, wide);
}
#endif
#endif
