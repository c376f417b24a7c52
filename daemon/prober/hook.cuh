// What a probe's hook is handed. cudalive puts this before the hook's file; docs/probes.md explains
// it.
struct cudalive_hit {
	unsigned *registers; // those that --registers lists; changes reach the thread
	unsigned register_count;
	const void *parameters; // the kernel's, at the offsets that cudaliv args shows
	unsigned parameter_size;
	void *shared; // the block's: static, and then dynamic
	unsigned shared_size;
	volatile unsigned *mailbox; // for record()
	unsigned recorded;

	template <typename T> __device__ T &reg(unsigned index)
	{
		return *(T *)(registers + index);
	}

	template <typename T> __device__ T parameter(unsigned offset) const
	{
		return *(const T *)((const char *)parameters + offset);
	}

	// Adds numbers and pointers to this hit's record, which cudaliv trace shows.
	template <typename... T> __device__ void record(T... values);
};

namespace cudalive
{
typedef unsigned long long u64;

// The kinds are those of daemon/prober/ring.h.
struct datum {
	unsigned kind;
	u64 bits;

	__device__ datum(float value) : kind(3), bits(__float_as_uint(value))
	{
	}
	__device__ datum(double value) : kind(7), bits(__double_as_longlong(value))
	{
	}
	template <typename T> __device__ datum(T *value) : kind(6), bits((u64)value)
	{
	}
	template <typename T>
	__device__ datum(T value) : kind((T(-1) < T(1)) + (sizeof(T) > 4 ? 4 : 0)), bits((u64)value)
	{
		static_assert(sizeof(value & 1),
			      "record() takes integers, float, double and pointers");
	}
};

static __device__ __forceinline__ int put(cudalive_hit &hit, datum value)
{
	volatile unsigned *place = hit.mailbox + 1 + 3 * hit.recorded;
	if (hit.recorded++ >= CUDALIVE_VALUES)
		return 0;
	// ptxas schedules nothing across this, and so uses few registers. cudalive takes it out.
	asm volatile("pmevent 0;");
	place[0] = value.kind;
	place[1] = (unsigned)value.bits;
	if (value.kind & 4)
		place[2] = (unsigned)(value.bits >> 32);
	return 0;
}

template <unsigned SIZE> struct alignas(16) block {
	char bytes[SIZE + !SIZE];
};

// It lies on the stack, above the hook's frame, whose size replaces the read of %pm7. ptxas takes
// any local address for one in that frame, so an xor with zero hides where this generic one comes
// from.
static __device__ __forceinline__ volatile unsigned *find_mailbox()
{
	u64 window, stack;
	unsigned frame;
	asm("cvta.local.u64 %0, 0;" : "=l"(window));
	asm volatile("stacksave.u64 %0;" : "=l"(stack));
	asm volatile("mov.u32 %0, %%pm7;" : "=r"(frame));
	return (volatile unsigned *)((window + ((unsigned)stack + frame)) ^ frame >> 16);
}
} // namespace cudalive

template <typename... T> __device__ __forceinline__ void cudalive_hit::record(T... values)
{
	int in_order[] = { 0, cudalive::put(*this, values)... };
	(void)in_order;
}

extern __shared__ char cudalive_shared[];

// The hook is compiled into a kernel with the probed one's parameters, so that it needs no calling
// convention, and few registers.
template <unsigned REGISTERS, typename Hook>
__device__ __forceinline__ void cudalive_call(Hook hook, const void *parameters, unsigned size,
					      unsigned static_shared)
{
	unsigned lanes = __activemask(), dynamic_shared;
	volatile unsigned *mailbox = cudalive::find_mailbox(),
			  *chosen = mailbox + 1 + 3 * CUDALIVE_VALUES;
	alignas(8) unsigned registers[REGISTERS + !REGISTERS];
	asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(dynamic_shared));
#pragma unroll
	for (unsigned i = 0; i != REGISTERS; i++)
		registers[i] = chosen[i];
	cudalive_hit hit = { registers, REGISTERS,	 parameters,
			     size,	cudalive_shared, static_shared + dynamic_shared,
			     mailbox };
	hook(hit);
	*mailbox = hit.recorded;
#pragma unroll
	for (unsigned i = 0; i != REGISTERS; i++)
		chosen[i] = registers[i];
	// No thread may leave while another still waits for it in the hook.
	__syncwarp(lanes);
}
