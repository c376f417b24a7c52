#include "gpu/samples.h"

#include <elf.h>

#include "wire/helper.h"

struct error *sample_load(unsigned kernel_count, bool as_library, struct sample *ret)
{
	autofree char *ptx = xstrdup(PTX_HEADER);
	CUlibrary library;
	for (unsigned i = 0; i < kernel_count; i++)
		append_text(&ptx,
			    PTX_ENTRY(HELPER_SAMPLE_KERNEL "%.0u") /* no digit for 0 */
			    "mov.u32 a, %%ctaid.x; mad.wide.u32 q, a, 4, p; mov.u32 b, %u;"
			    "st.global.u32 [q], b; ret; }\n",
			    i, HELPER_SAMPLE_VALUE);
	TRY(kernel_compile(ptx, true, &ret->image));
	if (as_library) {
		CUDA_TRY(cuLibraryLoadData, &library, ret->image.data, NULL, NULL, 0, NULL, NULL,
			 0);
		CUDA_TRY(cuLibraryGetModule, &ret->module, library);
	} else {
		CUDA_TRY(cuModuleLoadData, &ret->module, ret->image.data);
	}
	ret->kernel_count = kernel_count;
	CUDA_TRY(cuModuleEnumerateFunctions, ret->kernels, kernel_count, ret->module);
	return NULL;
}

struct error *sample_kernel(const struct sample *sample, CUfunction *ret)
{
	CUDA_TRY(cuModuleGetFunction, ret, sample->module, HELPER_SAMPLE_KERNEL);
	CUDA_TRY(cuFuncLoad, *ret);
	return NULL;
}

struct error *sample_find_value(const struct sample *sample, uint64_t *ret)
{
	const uint8_t *image = sample->image.data;
	const Elf64_Ehdr *header = (const void *)image;
	const Elf64_Shdr *sections = (const void *)(image + header->e_shoff);
	/* All kernels of a sample have the same code. */
	for (const Elf64_Shdr *code = sections; code < sections + header->e_shnum; code++) {
		const uint8_t *value =
			code->sh_flags & SHF_EXECINSTR
				? memmem(image + code->sh_offset, code->sh_size,
					 &(uint32_t){ HELPER_SAMPLE_VALUE }, sizeof(uint32_t))
				: NULL;
		if (value) {
			*ret = (uint64_t)(value - image) - code->sh_offset;
			return NULL;
		}
	}
	return error_new(ERR_ROUTE, "the test kernel's constant is not in its code");
}

struct error *sample_run(CUfunction kernel, int blocks, uint32_t *ret)
{
	autofree uint32_t *values = xcalloc((size_t)blocks, sizeof *values);
	CUdeviceptr memory;
	CUDA_TRY(cuMemAlloc_v2, &memory, (size_t)blocks * sizeof *values);
	TRY(kernel_launch(kernel, blocks, NULL, memory));
	CUDA_TRY(cuMemcpyDtoH_v2, values, memory, (size_t)blocks * sizeof *values);
	CUDA_TRY(cuMemFree_v2, memory);
	*ret = values[0];
	for (int i = 1; i < blocks; i++)
		if (values[i] != values[0])
			*ret = 0;
	return NULL;
}
