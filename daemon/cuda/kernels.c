#include "cuda/kernels.h"

#include <stdio.h>

#include "wire/helper.h"

/* On 132 SMs, 1.8 MiB always evicted and 0.5 MiB seldom did, so this gives 2.06 MiB there. */
enum { STRAIGHT_BYTES_PER_SM = 16 * 1024 };

#define PTX_ENTRY(name)                                                                            \
	".version 7.0\n.target sm_70\n.address_size 64\n"                                          \
	".visible .entry " name "(.param .u64 out) {\n"                                            \
	".reg .b32 %a, %b; .reg .b64 %p, %q; .reg .pred %keep;\n"                                  \
	"ld.param.u64 %p, [out];\n"

static struct error *out_of_memory(void)
{
	return error_new(ERR_LIMIT, "there is no memory to spare for cudalive's own kernels");
}

static void free_cubin(const struct bytes *cubin)
{
	free(cubin->data);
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

static struct error *compile(const char *ptx, uintptr_t optimisation, struct bytes *ret)
{
	CUlinkState link;
	CUjit_option options[] = { CU_JIT_OPTIMIZATION_LEVEL };
	void *values[] = { (void *)optimisation };
	CUDA_TRY(cuLinkCreate_v2, 1, options, values, &link);
	struct error *err = link_ptx(link, ptx, ret);
	cuda.cuLinkDestroy(link);
	return err;
}

static struct error *load(const struct bytes *cubin, const char *name, CUfunction *ret)
{
	CUmodule module;
	CUDA_TRY(cuModuleLoadData, &module, cubin->data);
	CUDA_TRY(cuModuleGetFunction, ret, module, name);
	return NULL;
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

struct error *kernel_load_invalidate(CUfunction *ret)
{
	CLEANUP(free_cubin) struct bytes cubin = { 0 };
	TRY(compile(PTX_ENTRY("cudalive_invalidate") "fence.acq_rel.gpu;\nret;\n}\n", 4, &cubin));
	TRY(make_invalidation(&cubin, NULL));
	return load(&cubin, "cudalive_invalidate", ret);
}

struct error *kernel_load_sweeping(const char *ptx, const char *name, CUfunction *ret)
{
	enum { GUARD_BYTE = 1, GUARD_MASK = 0xf0, STALL_BYTE = 13, STALL_OF_5 = 0xea };
	static const uint8_t event[] = { 0x01, 0x08, 0, 0, 1, 0, 0, 0 };
	CLEANUP(free_cubin) struct bytes cubin = { 0 };
	TRY(compile(ptx, 4, &cubin));
	for (uint8_t *word = cubin.data; word + INSTRUCTION_SIZE <= cubin.data + cubin.size;
	     word += INSTRUCTION_SIZE) {
		uint8_t start[sizeof event], guard = word[GUARD_BYTE] & GUARD_MASK;
		memcpy(start, word, sizeof start);
		start[GUARD_BYTE] ^= guard;
		if (memcmp(start, event, sizeof event) != 0)
			continue;
		TRY(make_invalidation(&cubin, word));
		word[GUARD_BYTE] = (word[GUARD_BYTE] & ~GUARD_MASK) | guard;
		word[STALL_BYTE] = STALL_OF_5;
		return load(&cubin, name, ret);
	}
	return error_new(ERR_DRIVER, "this GPU's instructions are unknown to the agent");
}

struct error *kernel_load_straight(int sm_count, CUfunction *ret)
{
	static const char head[] =
		PTX_ENTRY("cudalive_straight") "mov.u32 %a, %tid.x;\nmov.u32 %b, %ctaid.x;\n";
	static const char step[] = "mad.lo.u32 %a, %a, %a, %b;\n";
	static const char tail[] =
		"setp.ne.u64 %keep, %p, 0;\n@%keep st.global.u32 [%p], %a;\nret;\n}\n";
	size_t steps = (size_t)sm_count * STRAIGHT_BYTES_PER_SM / INSTRUCTION_SIZE;
	autofree char *ptx = malloc(sizeof head + steps * sizeof step + sizeof tail);
	if (!ptx)
		return out_of_memory();
	char *end = stpcpy(ptx, head);
	for (size_t i = 0; i < steps; i++)
		end = stpcpy(end, step);
	memcpy(end, tail, sizeof tail);
	/* Optimising this much code takes five times as long, and changes nothing. */
	CLEANUP(free_cubin) struct bytes cubin = { 0 };
	TRY(compile(ptx, 0, &cubin));
	return load(&cubin, "cudalive_straight", ret);
}

struct error *kernel_load_sample(CUfunction *ret)
{
	char ptx[512];
	snprintf(ptx, sizeof ptx, "%s%u%s",
		 PTX_ENTRY(HELPER_SAMPLE_KERNEL) "mov.u32 %a, %ctaid.x;\nmad.wide.u32 %q, "
						 "%a, 4, %p;\nmov.u32 %b, ",
		 HELPER_SAMPLE_VALUE, ";\nst.global.u32 [%q], %b;\nret;\n}\n");
	CLEANUP(free_cubin) struct bytes cubin = { 0 };
	TRY(compile(ptx, 4, &cubin));
	return load(&cubin, HELPER_SAMPLE_KERNEL, ret);
}

struct error *kernel_run(CUfunction kernel, int blocks, CUstream stream, CUdeviceptr argument)
{
	CUDA_TRY(cuLaunchKernel, kernel, (unsigned)blocks, 1, 1, 32, 1, 1, 0, stream,
		 (void *[]){ &argument }, NULL);
	CUDA_TRY(cuStreamSynchronize, stream);
	return NULL;
}
