/* The driver API: what a function takes and may use, and its second handle, the CUkernel. */
#include <string.h>

#include "launches.h"
#include "loader.h"
#include "pool.h"
#include "stubs.h"

enum record {
	MOST_THREADS = 0x05,
	BLOCK = 0x10,
	PARAMETER = 0x17,
	CLUSTER = 0x3d,
	EXPLICIT_CLUSTER = 0x3e,
	LARGE_PARAMETER = 0x45,
};

enum { SM_REGISTERS = 65536, SM_THREADS = 2048, SM_BLOCKS = 32, SM_SHARED = 228 << 10 };

static uint32_t least(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static void add_parameter(CUfunction function, uint32_t place, uint32_t size)
{
	size_t index = place & 0xffff, offset = place >> 16;
	if (index >= function->parameter_count) {
		function->parameter_count = index + 1;
		function->parameters =
			reallocarray(function->parameters, index + 1, sizeof(struct parameter));
	}
	function->parameters[index] = (struct parameter){ offset, size };
	if (offset + size > function->parameters_size)
		function->parameters_size = offset + size;
}

static void take_record(CUfunction function, uint8_t kind, const uint32_t values[3])
{
	if (kind == PARAMETER || kind == LARGE_PARAMETER)
		add_parameter(function, values[1],
			      kind == PARAMETER ? values[2] >> 18 : values[2] & 0xffff);
	else if (kind == MOST_THREADS)
		function->thread_bound =
			least(MOST_BLOCK_THREADS, values[0] * values[1] * values[2]);
	else if (kind == BLOCK)
		memcpy(function->block, values, sizeof function->block);
	else if (kind == CLUSTER)
		memcpy(function->cluster, values, sizeof function->cluster);
	else if (kind == EXPLICIT_CLUSTER)
		function->needs_cluster = true;
}

static uint32_t own_shared(CUfunction function)
{
	return function->static_shared - least(function->static_shared, RESERVED_SHARED);
}

void function_describe(CUfunction function)
{
	enum { HEAD = 4, SIZED = 4 };
	const struct module *module = function->module->loaded;
	const Elf64_Shdr *info = loader_section(module, ".nv.info.", function->name);
	function->thread_bound = MOST_BLOCK_THREADS;
	function->carveout = -1;
	function->most_dynamic_shared =
		DEFAULT_SHARED - least(DEFAULT_SHARED, own_shared(function));
	for (uint64_t at = 0; info && at + HEAD <= info->sh_size;) {
		const uint8_t *head = machine_bytes(module->plain + info->sh_offset + at);
		uint32_t size = *head == SIZED ? head[2] | (uint32_t)head[3] << 8 : 0,
			 values[3] = { 0 };
		memcpy(values, head + HEAD, least(size, sizeof values));
		take_record(function, head[1], values);
		at += HEAD + size;
	}
	function->cluster_is_compiled = *function->cluster;
}

static enum handle_kind kind_of(const void *handle)
{
	enum handle_kind kind = handle ? ((const struct CUfunc_st *)handle)->kind : NO_HANDLE;
	if (handle && kind != FUNCTION_HANDLE && kind != KERNEL_HANDLE)
		misuse("a function that has been unloaded");
	return kind;
}

CUfunction function_behind(CUfunction handle)
{
	CUfunction function = kind_of(handle) == KERNEL_HANDLE ? handle->counterpart : handle;
	return function && (function->is_ready || !cuFuncLoad(function)) ? function : NULL;
}

/* NULL for a handle of another kind. */
static CUfunction function_if(enum handle_kind kind, void *handle)
{
	return kind_of(handle) == kind ? function_behind(handle) : NULL;
}

uint32_t function_most_threads(CUfunction function)
{
	return least(function->thread_bound,
		     SM_REGISTERS / ((function->registers + 7) & ~7u) & ~127u);
}

uint32_t function_blocks_per_sm(CUfunction function, uint32_t threads, size_t dynamic_shared)
{
	if (!threads || threads > function_most_threads(function) ||
	    dynamic_shared > function->most_dynamic_shared)
		return 0;
	threads = (threads + 31) & ~31u;
	uint32_t shared = RESERVED_SHARED + own_shared(function) + (uint32_t)dynamic_shared;
	return least(least(SM_BLOCKS, SM_THREADS / threads),
		     least(SM_REGISTERS / ((function->registers + 7) & ~7u) / threads,
			   SM_SHARED / shared));
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, CUfunction func, int blockSize,
						     size_t dynamicSMemSize)
{
	CUfunction function = function_behind(func);
	if (!function)
		return CUDA_ERROR_INVALID_HANDLE;
	*numBlocks = (int)function_blocks_per_sm(function, (uint32_t)blockSize, dynamicSMemSize);
	return CUDA_SUCCESS;
}

/* NULL for an attribute that cannot be set. */
static uint32_t *setting(CUfunction function, CUfunction_attribute attribute)
{
	switch (attribute) {
	case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
		return &function->most_dynamic_shared;
	case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
		return (uint32_t *)&function->carveout;
	case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
	case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
	case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
		return &function->cluster[attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH];
	case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
		return &function->large_clusters;
	case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
		return &function->cluster_policy;
	default:
		return NULL;
	}
}

static CUresult get_attribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
	if (!function)
		return CUDA_ERROR_INVALID_HANDLE;
	const uint32_t *set = setting(function, attribute);
	if (set)
		*value = (int)*set;
	else if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
		*value = (int)function_most_threads(function);
	else if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
		*value = (int)own_shared(function);
	else if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS)
		*value = (int)function->registers;
	else if (attribute == CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET)
		*value = function->needs_cluster;
	else
		return CUDA_ERROR_NOT_SUPPORTED;
	return CUDA_SUCCESS;
}

static CUresult set_attribute(CUfunction function, CUfunction_attribute attribute, int value)
{
	if (!function)
		return CUDA_ERROR_INVALID_HANDLE;
	uint32_t *set = setting(function, attribute);
	if (function->cluster_is_compiled &&
	    attribute >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH &&
	    attribute <= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)
		return CUDA_ERROR_NOT_PERMITTED;
	if (!set || (set == &function->most_dynamic_shared &&
		     (uint32_t)value > OPT_IN_SHARED - own_shared(function)))
		return CUDA_ERROR_INVALID_VALUE;
	*set = (uint32_t)value;
	return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
	return get_attribute(pi, attrib, function_if(FUNCTION_HANDLE, hfunc));
}

static CUresult do_cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
	return set_attribute(function_if(FUNCTION_HANDLE, hfunc), attrib, value);
}
STUB(cuFuncSetAttribute);

static CUresult do_cuKernelSetAttribute(CUfunction_attribute attrib, int val, CUkernel kernel,
					CUdevice dev)
{
	(void)dev;
	return set_attribute(function_if(KERNEL_HANDLE, kernel), attrib, val);
}
STUB(cuKernelSetAttribute);

CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset,
			    size_t *paramSize)
{
	CUfunction function = function_if(FUNCTION_HANDLE, func);
	if (!function || paramIndex >= function->parameter_count)
		return function ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
	*paramOffset = function->parameters[paramIndex].offset;
	if (paramSize)
		*paramSize = function->parameters[paramIndex].size;
	return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule *hmod, CUfunction hfunc)
{
	if (kind_of(hfunc) != FUNCTION_HANDLE)
		return CUDA_ERROR_INVALID_HANDLE;
	*hmod = hfunc->module;
	return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction hfunc)
{
	if (kind_of(hfunc) != FUNCTION_HANDLE)
		return CUDA_ERROR_INVALID_HANDLE;
	*name = hfunc->name;
	return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *pFunc, CUkernel kernel)
{
	CUfunction function = function_if(KERNEL_HANDLE, kernel);
	if (function)
		*pFunc = function;
	return function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}
