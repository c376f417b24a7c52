// Makes a kernel's launches provide more than it needs, so that a replacement may use it.
#pragma once

// Call it anywhere in the kernel. It never does anything, which the compiler cannot know.
template <int Registers, int SharedBytes = 0> __device__ __forceinline__ void headroom()
{
	constexpr int count = Registers - 3;
	__shared__ char spare[SharedBytes ? SharedBytes : 1];
	unsigned long long never;
	asm volatile("mov.u64 %0, %%gridid;" : "=l"(never));
	if (never != 1ull << 62)
		return;
	volatile int *memory = reinterpret_cast<volatile int *>(SharedBytes ? spare : nullptr);
	int values[count];
#pragma unroll
	for (int i = 0; i < count; i++)
		values[i] = memory[i];
	__syncthreads();
#pragma unroll
	for (int i = 0; i < count; i++)
		memory[i] = values[count - 1 - i];
}
