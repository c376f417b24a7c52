// The kernels of redirected_target.cu. -DNEW=1 gives their new versions, and -DONLY=N just one.
#ifndef NEW
#define NEW 0
#endif
#ifdef ONLY
#define HAS(number) (ONLY == number)
#else
#define HAS(number) 1
#endif

#define KERNEL(name)                                                                               \
	extern "C" __global__ void name(const unsigned *in, unsigned *out, unsigned add)

// The new versions are right only with their own block, and so with their own grid.
constexpr unsigned COUNT = 4096, BLOCK = NEW ? 64 : 256, FACTOR = NEW ? 5 : 3;

#define PLACE (blockIdx.x * BLOCK + threadIdx.x)

#if HAS(2) || HAS(3) || HAS(4)
#include <cooperative_groups.h>
#endif

#if HAS(1)
KERNEL(stir)
{
	out[PLACE] = in[PLACE] * FACTOR + add;
}
#endif

#if HAS(2) || HAS(3)
// Each block reads the shared memory of the next one in its cluster. out[0] is the cluster's size.
__device__ inline void pass_around(const unsigned *in, unsigned *out)
{
	__shared__ unsigned own[BLOCK];
	auto cluster = cooperative_groups::this_cluster();
	own[threadIdx.x] = in[PLACE] * FACTOR;
	if (cluster.num_blocks() == 1) {
		out[PLACE] = 1;
		return;
	}
	cluster.sync();
	unsigned next = (cluster.block_rank() + 1) % cluster.num_blocks();
	out[PLACE] = PLACE ? cluster.map_shared_rank(own, next)[threadIdx.x] : cluster.num_blocks();
	cluster.sync();
}
#endif

#if HAS(2)
KERNEL(clustered)
{
	pass_around(in, out);
}
#endif

#if HAS(3)
KERNEL(__cluster_dims__(2, 1, 1) paired)
{
	pass_around(in, out);
}
#endif

#if HAS(4)
KERNEL(cooperating)
{
	out[PLACE] = in[PLACE] * FACTOR;
	cooperative_groups::this_grid().sync();
	unsigned opposite = ((volatile unsigned *)out)[COUNT - 1 - PLACE];
	cooperative_groups::this_grid().sync();
	out[PLACE] = opposite + add;
}
#endif

#if HAS(5)
// Tells the kernel before it that it has started, through the word after its input.
KERNEL(following)
{
	volatile unsigned *results = (volatile unsigned *)in;
	results[COUNT] = 1;
	cudaGridDependencySynchronize();
	out[PLACE] = PLACE ? results[PLACE] * FACTOR : results[0];
}
#endif

#if HAS(6)
// Uses the end of its dynamic shared memory. out[0] is the size of that.
KERNEL(roomy)
{
	extern __shared__ unsigned room[];
	unsigned bytes;
	asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
	unsigned *last = room + bytes / 4 - BLOCK;
	last[threadIdx.x] = in[PLACE] * FACTOR;
	__syncthreads();
	out[PLACE] = PLACE ? last[threadIdx.x ^ 33] : bytes;
}
#endif

#if HAS(7)
KERNEL(tiny)
{
	out[PLACE] = in[PLACE] + add;
#if NEW
	if (PLACE == 100)
		printf("tiny sees %u in block %u\n", in[PLACE], blockIdx.x);
#endif
}
#endif

#if HAS(8)
// The new one has a stack frame of 8 KiB.
KERNEL(deep)
{
	unsigned value = in[PLACE];
#if NEW
	volatile unsigned frame[2048];
	for (unsigned i = 0; i < 2048; i++)
		frame[i] = value * i;
	value = frame[value % 2048] + frame[2047];
#endif
	out[PLACE] = value + add;
}
#endif

// The host sets these variables, and reads the second word of those that a kernel can write.
#if HAS(9)
__device__ unsigned device_words[2];

KERNEL(reads_device)
{
	out[PLACE] = in[PLACE] * FACTOR + device_words[0];
	if (PLACE == 0)
		device_words[1] = device_words[0] * FACTOR;
}
#endif

#if HAS(10)
__constant__ unsigned constant_words[4];

KERNEL(reads_constant)
{
	out[PLACE] = in[PLACE] * FACTOR + constant_words[0] + constant_words[PLACE % 4];
}
#endif

#if HAS(11)
__managed__ unsigned managed_words[2];

KERNEL(reads_managed)
{
	out[PLACE] = in[PLACE] * FACTOR + managed_words[0];
	if (PLACE == 0)
		managed_words[1] = managed_words[0] * FACTOR;
}
#endif
