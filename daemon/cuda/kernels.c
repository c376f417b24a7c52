#include "cuda/kernels.h"

/*
 * On 132 SMs, 1.8 MiB of code always evicted the instruction caches, and 0.5 MiB seldom did. This
 * value gives 2.06 MiB there.
 */
enum { STRAIGHT_BYTES_PER_SM = 16 * 1024 };

static struct error *out_of_memory(void)
{
	return error_new(ERR_LIMIT, "there is no memory to spare for cudalive's own kernels");
}

static struct error *link_ptx(CUlinkState link, const char *ptx, struct bytes *ret)
{
	void *cubin;
	CUDA_TRY(cuLinkAddData_v2, link, CU_JIT_INPUT_PTX, (void *)ptx, strlen(ptx) + 1, "cudalive",
		 0, NULL, NULL);
	CUDA_TRY(cuLinkComplete, link, &cubin, &ret->size);
	if (!(ret->data = malloc(ret->size)))
		return out_of_memory();
	memcpy(ret->data, cubin, ret->size);
	return NULL;
}

struct error *kernel_compile(const char *ptx, bool optimise, struct bytes *ret)
{
	CUlinkState link;
	CUjit_option options[] = { CU_JIT_OPTIMIZATION_LEVEL };
	void *values[] = { (void *)(uintptr_t)(optimise ? 4 : 0) };
	CUDA_TRY(cuLinkCreate_v2, 1, options, values, &link);
	struct error *err = link_ptx(link, ptx, ret);
	cuda.cuLinkDestroy(link);
	return err;
}

/* PTX cannot name the instruction cache, but two bits turn a fence's CCTL.IVALL into CCTL.I.IVALL.
 */
static struct error *make_invalidation(const struct bytes *cubin, uint8_t *place)
{
	static const uint8_t data_form[] = { 0x8f, 0x79, 0, 0xff, 0, 0, 0, 0, 0, 0, 0, 0x02 };
	uint8_t *fence = memmem(cubin->data, cubin->size, data_form, sizeof data_form);
	if (!fence)
		return error_new(ERR_DRIVER, "this GPU's instruction for invalidating a cache is "
					     "unknown; use --method straight");
	place = place ? place : fence;
	memcpy(place, data_form, sizeof data_form);
	place[78 / 8] |= 3 << 78 % 8;
	return NULL;
}

struct error *kernel_make_invalidate(struct bytes *ret)
{
	TRY(kernel_compile(PTX_HEADER PTX_ENTRY(INVALIDATE_KERNEL) "fence.acq_rel.gpu; ret; }\n",
			   true, ret));
	return make_invalidation(ret, NULL);
}

struct error *kernel_make_sweeping(const char *ptx, struct bytes *ret)
{
	enum { GUARD_BYTE = 1, GUARD_MASK = 0xf0, STALL_BYTE = 13, STALL_OF_5 = 0xea };
	static const uint8_t event[] = { 0x01, 0x08, 0, 0, 1, 0, 0, 0 };
	TRY(kernel_compile(ptx, true, ret));
	for (uint8_t *word = ret->data; word + INSTRUCTION_SIZE <= ret->data + ret->size;
	     word += INSTRUCTION_SIZE) {
		uint8_t start[sizeof event], guard = word[GUARD_BYTE] & GUARD_MASK;
		memcpy(start, word, sizeof start);
		start[GUARD_BYTE] ^= guard;
		if (memcmp(start, event, sizeof event) != 0)
			continue;
		TRY(make_invalidation(ret, word));
		word[GUARD_BYTE] = (word[GUARD_BYTE] & ~GUARD_MASK) | guard;
		word[STALL_BYTE] = STALL_OF_5;
		return NULL;
	}
	return error_new(ERR_DRIVER, "this GPU's instructions are unknown to the agent");
}

struct error *kernel_make_straight(int sm_count, struct bytes *ret)
{
	static const char head[] =
		PTX_HEADER PTX_ENTRY(STRAIGHT_KERNEL) "mov.u32 a, %tid.x; mov.u32 b, %ctaid.x;\n";
	static const char step[] = "mad.lo.u32 a, a, a, b;\n";
	static const char tail[] = "setp.ne.u64 keep, p, 0; @keep st.global.u32 [p], a; ret; }\n";
	size_t steps = (size_t)sm_count * STRAIGHT_BYTES_PER_SM / INSTRUCTION_SIZE;
	autofree char *ptx = malloc(sizeof head + steps * sizeof step + sizeof tail);
	if (!ptx)
		return out_of_memory();
	char *end = stpcpy(ptx, head);
	for (size_t i = 0; i < steps; i++)
		end = stpcpy(end, step);
	memcpy(end, tail, sizeof tail);
	/* Optimising this much code takes five times as long, and changes nothing. */
	return kernel_compile(ptx, false, ret);
}

struct error *kernel_load(const struct bytes *cubin, const char *name, CUfunction *ret)
{
	CUmodule module;
	CUDA_TRY(cuModuleLoadData, &module, cubin->data);
	CUDA_TRY(cuModuleGetFunction, ret, module, name);
	return NULL;
}

struct error *kernel_launch(CUfunction kernel, int blocks, CUstream stream, CUdeviceptr argument)
{
	CUDA_TRY(cuLaunchKernel, kernel, (unsigned)blocks, 1, 1, 32, 1, 1, 0, stream,
		 (void *[]){ &argument }, NULL);
	return NULL;
}
