#include "sandbox/kernel.h"

int function_allow_shared(CUfunction function)
{
	int size = device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
		   (int)function_attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
	cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, size);
	return size;
}

/* An attribute that the GPU lacks is skipped. If that attribute matters, the launch fails later. */
static void set_attributes(const struct kernel *kernel)
{
	const struct launch_facts *launch = &kernel->launch;
	CUfunction function = kernel->function;
	function_allow_shared(function);
	cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
	cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
				launch->carveout);
	cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
				(int)launch->cluster_policy);
	for (int i = 0; *launch->function_cluster && i < 3; i++)
		cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + i,
					(int)launch->function_cluster[i]);
}

/* An argument that points to the variable must reach the same bytes as its name. */
static void move_pointers(const struct bytes *arguments, const struct bound_variable *variable)
{
	uint64_t word;
	for (size_t at = 0; at + sizeof word <= arguments->size; at += sizeof word) {
		memcpy(&word, arguments->data + at, sizeof word);
		if (word - variable->home < variable->size)
			word += variable->own - variable->home;
		memcpy(arguments->data + at, &word, sizeof word);
	}
}

static CUresult bind(struct kernel *kernel, const struct captured_variable *captured)
{
	struct bound_variable variable = { 0, captured->address, captured->size,
					   !captured->address };
	if (cuda.cuModuleGetGlobal_v2(&variable.own, NULL, kernel->module, captured->name))
		return CUDA_SUCCESS;
	if (variable.is_new)
		CUDA_CHECK(cuda.cuMemAlloc_v2(&variable.home, variable.size));
	else
		move_pointers(&kernel->arguments, &variable);
	*APPEND(kernel->variables, kernel->variable_count) = variable;
	if (!variable.is_new)
		return CUDA_SUCCESS;
	CUDA_CHECK(cuda.cuMemcpyDtoDAsync_v2(variable.home, variable.own, variable.size, NULL));
	return cuda.cuStreamSynchronize(NULL);
}

CUresult kernel_open(const struct captured_kernel *captured, const struct capture *capture,
		     struct kernel *ret)
{
	CUmodule module;
	*ret = (struct kernel){ .launch = captured->launch,
				bytes_copy(captured->arguments.data, captured->arguments.size) };
	CUDA_CHECK(cuda.cuModuleLoadData(&module, captured->image.data));
	ret->module = module;
	CUDA_CHECK(cuda.cuModuleGetFunction(&ret->function, module, captured->name));
	CUDA_CHECK(cuda.cuFuncLoad(ret->function));
	set_attributes(ret);
	for (size_t i = 0; i < capture->variable_count; i++)
		CUDA_CHECK(bind(ret, &capture->variables[i]));
	return CUDA_SUCCESS;
}

void kernel_unload(struct kernel *kernel)
{
	for (size_t i = 0; i < kernel->variable_count; i++)
		if (kernel->variables[i].is_new)
			cuda.cuMemFree_v2(kernel->variables[i].home);
	if (kernel->module)
		cuda.cuModuleUnload(kernel->module);
	free(kernel->variables);
	bytes_free(&kernel->arguments);
	*kernel = (struct kernel){ 0 };
}

CUresult kernel_take_variables(const struct kernel *kernel, CUstream stream)
{
	for (size_t i = 0; i < kernel->variable_count; i++) {
		const struct bound_variable *each = &kernel->variables[i];
		CUDA_CHECK(cuda.cuMemcpyDtoDAsync_v2(each->own, each->home, each->size, stream));
	}
	return CUDA_SUCCESS;
}

CUresult kernel_give_variables(const struct kernel *kernel, CUstream stream)
{
	for (size_t i = 0; i < kernel->variable_count; i++) {
		const struct bound_variable *each = &kernel->variables[i];
		if (!each->is_new)
			CUDA_CHECK(cuda.cuMemcpyDtoDAsync_v2(each->home, each->own, each->size,
							     stream));
	}
	return CUDA_SUCCESS;
}

CUresult kernel_start(const struct kernel *kernel, CUstream stream)
{
	const uint32_t *d = kernel->launch.dimensions;
	CUlaunchAttribute attributes[2];
	CUlaunchConfig config = { d[GRID_X],  d[GRID_Y],       d[GRID_Z], d[BLOCK_X], d[BLOCK_Y],
				  d[BLOCK_Z], d[SHARED_BYTES], stream,	  attributes };
	size_t size = kernel->arguments.size;
	void *extra[] = { CU_LAUNCH_PARAM_BUFFER_POINTER, kernel->arguments.data,
			  CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END };
	if (kernel->launch.is_cooperative)
		attributes[config.numAttrs++] =
			(CUlaunchAttribute){ CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
					     .value.cooperative = 1 };
	if (kernel->launch.has_cluster)
		attributes[config.numAttrs++] =
			(CUlaunchAttribute){ CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
					     .value.clusterDim = { d[CLUSTER_X], d[CLUSTER_Y],
								   d[CLUSTER_Z] } };
	return cuda.cuLaunchKernelEx(&config, kernel->function, NULL, size ? extra : NULL);
}
