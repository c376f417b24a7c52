// A kernel that checks its own launches. Each -DVERSION, from 0 to 2, needs another shape.
#ifndef VERSION
#define VERSION 0
#endif

constexpr unsigned CELLS = 1024, VERSIONS = 3, BLOCK = VERSION == 0 ? 256 : 64 * VERSION;
constexpr unsigned EACH = VERSION == 2 ? 2 : 1, SHARED_BYTES = VERSION == 2 ? 50000 : 0;

// Each launch counts itself in every cell, and leaves its number and version in a row of marks.
struct cells {
	unsigned counts[CELLS], marks[2][CELLS];
};

// In the host's memory.
struct findings {
	volatile unsigned launches, ran[VERSIONS], out_of_order, mixed, misshapen;
};

// The launch's number, modulo `period`, must be `place`.
extern "C" __global__ void count_launch(cells *own, findings *found, unsigned place,
					unsigned period, unsigned size)
{
	unsigned shared;
	asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
	if (blockDim.x != BLOCK || gridDim.x * BLOCK * EACH != size || shared != SHARED_BYTES) {
		// This ballast makes a module that is never unloaded take 30 KiB.
		unsigned ballast = place;
#pragma unroll
		for (unsigned i = 0; i < 640; i++)
			ballast = (ballast ^ ballast >> 7) * period + size;
		found->misshapen = ballast | 1;
		return;
	}
	for (unsigned part = 0; part < EACH; part++) {
		unsigned i = (blockIdx.x * EACH + part) * BLOCK + threadIdx.x;
		unsigned number = own->counts[i]++, *earlier = own->marks[~number & 1];
		if (number % period != place)
			found->out_of_order = 1;
		if (earlier[i] != earlier[0])
			found->mixed = 1;
		own->marks[number & 1][i] = number * VERSIONS + VERSION;
		if (i == 0) {
			found->launches = number + 1;
			found->ran[VERSION] = 1;
		}
	}
}
