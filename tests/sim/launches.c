/* The driver API: launches and their limits. */
#include "launches.h"

#include <string.h>

#include "pool.h"
#include "stubs.h"

/* cuda.h declares these only for a program that uses nothing else. */
__typeof__(cuLaunchKernel) cuLaunchKernel_ptsz;
__typeof__(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;
__typeof__(cuLaunchCooperativeKernel) cuLaunchCooperativeKernel_ptsz;

static uint64_t volume(const uint32_t size[3])
{
	return (uint64_t)size[0] * size[1] * size[2];
}

static const uint32_t *cluster_of(const struct launch *launch)
{
	return *launch->attributes.cluster ? launch->attributes.cluster : launch->function->cluster;
}

static bool cluster_fits(const struct launch *launch)
{
	const struct CUfunc_st *function = launch->function;
	const uint32_t *cluster = cluster_of(launch);
	if (!*cluster)
		return !function->needs_cluster;
	if (*function->cluster && memcmp(cluster, function->cluster, sizeof function->cluster) != 0)
		return false;
	for (int i = 0; i < 3; i++)
		if (!cluster[i] || launch->grid[i] % cluster[i])
			return false;
	return volume(cluster) <= (function->large_clusters ? 16 : 8);
}

static bool shape_fits(const struct launch *launch)
{
	static const uint32_t most_blocks[] = { INT32_MAX, 65535, 65535 },
			      most_threads[] = { 1024, 1024, 64 };
	const struct CUfunc_st *function = launch->function;
	for (int i = 0; i < 3; i++)
		if (launch->grid[i] - 1 >= most_blocks[i] ||
		    launch->block[i] - 1 >= most_threads[i] ||
		    (*function->block && launch->block[i] != function->block[i]))
			return false;
	return volume(launch->block) <= function->thread_bound &&
	       launch->dynamic_shared <= function->most_dynamic_shared;
}

CUresult launch_check(const struct launch *launch)
{
	uint32_t threads = (uint32_t)volume(launch->block);
	launch_require_function(launch);
	if (!shape_fits(launch))
		return CUDA_ERROR_INVALID_VALUE;
	if (threads > function_most_threads(launch->function))
		return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
	if (!cluster_fits(launch))
		return CUDA_ERROR_INVALID_CLUSTER_SIZE;
	if (launch->attributes.cooperative &&
	    volume(launch->grid) >
		    (uint64_t)SM_COUNT * function_blocks_per_sm(launch->function, threads,
								launch->dynamic_shared))
		return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
	return volume(launch->grid) > UINT32_MAX ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

static uint8_t *values_of(const struct launch *launch)
{
	return (uint8_t *)(launch->parameters + launch->parameter_count);
}

static void **make_parameters(const struct launch *launch)
{
	return calloc(1, launch->parameter_count * sizeof(void *) + launch->parameters_size + 1);
}

struct launch launch_copy(const struct launch *launch)
{
	struct launch copy = *launch;
	copy.parameters = make_parameters(launch);
	memcpy(values_of(&copy), values_of(launch), launch->parameters_size);
	for (size_t i = 0; i < copy.parameter_count; i++)
		copy.parameters[i] =
			values_of(&copy) + ((uint8_t *)launch->parameters[i] - values_of(launch));
	return copy;
}

/* NULL unless it has at least that size. */
static const uint8_t *buffer_in(void **extra, size_t size)
{
	const uint8_t *buffer = NULL;
	const size_t *given = NULL;
	for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
		if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
			buffer = extra[1];
		else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
			given = extra[1];
		else
			return NULL;
	}
	return given && *given >= size ? buffer : NULL;
}

static CUresult take_arguments(struct launch *launch, void **each, void **extra)
{
	const struct parameter *layout = launch->function->parameters;
	const uint8_t *buffer = buffer_in(extra, launch->parameters_size);
	if ((each && extra) || (launch->parameter_count && !each && !buffer))
		return CUDA_ERROR_INVALID_VALUE;
	if (launch->parameters_size > BANK_SIZE - PARAMETER_BASE)
		return CUDA_ERROR_NOT_SUPPORTED;
	launch->parameters = make_parameters(launch);
	for (size_t i = 0; i < launch->parameter_count; i++)
		launch->parameters[i] =
			memcpy(values_of(launch) + layout[i].offset,
			       each ? each[i] : buffer + layout[i].offset, layout[i].size);
	return CUDA_SUCCESS;
}

CUresult launch_prepare(struct launch *launch, const CUDA_KERNEL_NODE_PARAMS *call,
			struct launch_attributes attributes)
{
	CUfunction function = function_behind(call->func ? call->func : (CUfunction)call->kern);
	if (!function)
		return CUDA_ERROR_INVALID_HANDLE;
	*launch = (struct launch){
		function,
		(CUkernel)function->counterpart,
		{ function->module->loaded, function->module, function->module->number },
		{ call->gridDimX, call->gridDimY, call->gridDimZ },
		{ call->blockDimX, call->blockDimY, call->blockDimZ },
		call->sharedMemBytes,
		attributes,
		.parameter_count = function->parameter_count,
		.parameters_size = function->parameters_size,
	};
	CUresult result = launch_check(launch);
	return result ? result : take_arguments(launch, call->kernelParams, call->extra);
}

void launch_require_function(const struct launch *launch)
{
	if (!launch->module.slot->live ||
	    launch->module.slot->id != (uintptr_t)launch->module.handle ||
	    launch->module.handle->number != launch->module.number)
		misuse("a launch or a graph whose function has been unloaded");
}

/*
 * A block has one thread, and kernels that share work out among their threads must know that. With
 * CUDASIM_REAL_BLOCKS, all but cudalive's own see the block that the launch asked for.
 */
static bool sees_real_block(const struct CUfunc_st *function)
{
	return getenv("CUDASIM_REAL_BLOCKS") &&
	       strncmp(function->name, "cudalive", strlen("cudalive")) != 0;
}

static void fill_bank(uint8_t *bank, const struct launch *launch)
{
	static const uint32_t one[] = { 1, 1, 1 };
	memcpy(bank, sees_real_block(launch->function) ? launch->block : one, sizeof one);
	memcpy(bank + 0xc, launch->grid, sizeof launch->grid);
	memcpy(bank + 0x20,
	       (uint64_t[]){ LOCAL_BASE, STACK_TOP - machine->has_services * SERVICE_STACK },
	       2 * sizeof(uint64_t));
	memcpy(bank + 0x2c, &launch->dynamic_shared, sizeof launch->dynamic_shared);
	memcpy(bank + 0xd0, &launch->function->banks[3], sizeof(uint64_t));
	memcpy(bank + 0x144, *cluster_of(launch) ? cluster_of(launch) : one, sizeof one);
	memcpy(bank + PARAMETER_BASE, values_of(launch), launch->parameters_size);
}

CUresult launch_submit(struct launch *launch, CUstream stream, uint64_t *id)
{
	/* A debugger sees every launch, which is slow, and never ends once the debugger has died.
	 */
	for (unsigned number = ++machine->launches_announced;
	     machine->phase == ATTACHED && machine->launches_seen < number;)
		machine_pause();
	struct grid *grid = stream_next_grid(stream);
	if (!grid)
		return sticky_error();
	launch_require_function(launch);
	const struct CUfunc_st *function = launch->function;
	fill_bank(grid->bank, launch);
	launch->first_grid = launch->first_grid ?: grid->id;
	memcpy(grid->bank + 0x30, &launch->first_grid, sizeof launch->first_grid);
	memcpy(grid->banks, function->banks, sizeof grid->banks);
	memcpy(grid->size, launch->grid, sizeof grid->size);
	grid->device = function->device;
	grid->entry = function->address;
	grid->blocks = (uint32_t)volume(launch->grid);
	grid->registers = function->registers;
	grid->shared_size = function->static_shared + launch->dynamic_shared;
	/* A launch may ask for more than its kernel uses. */
	grid->shared_size = grid->shared_size < MOST_SHARED ? grid->shared_size : MOST_SHARED;
	machine->can_print |= function->prints;
	cupti_note_launch(grid, launch);
	*id = grid->id;
	machine_unlock();
	return CUDA_SUCCESS;
}

static CUresult start(const CUDA_KERNEL_NODE_PARAMS *call, struct launch_attributes attributes,
		      CUstream handle)
{
	CUstream stream = stream_behind(handle);
	struct launch launch;
	if (stream->urgent && step_fails("urgent launch"))
		return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
	CUresult result = launch_prepare(&launch, call, attributes);
	if (result)
		return result;
	if (stream->captured)
		graph_capture(stream->captured, &launch);
	else
		result = launch_submit(&launch, stream, &(uint64_t){ 0 });
	free(launch.parameters);
	return result;
}

#define SHAPE                                                                                      \
	unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,              \
		unsigned shared
#define CALL(extra)                                                                                \
	(&(CUDA_KERNEL_NODE_PARAMS){ f, gx, gy, gz, bx, by, bz, shared, parameters, extra })

static CUresult do_cuLaunchKernel(CUfunction f, SHAPE, CUstream stream, void **parameters,
				  void **extra)
{
	return start(CALL(extra), (struct launch_attributes){ 0 }, stream);
}
STUB_OF_ELEVEN(cuLaunchKernel);

static CUresult do_cuLaunchKernel_ptsz(CUfunction f, SHAPE, CUstream stream, void **parameters,
				       void **extra)
{
	return start(CALL(extra), (struct launch_attributes){ 0 }, per_thread(stream));
}
STUB_OF_ELEVEN(cuLaunchKernel_ptsz);

static CUresult do_cuLaunchCooperativeKernel(CUfunction f, SHAPE, CUstream stream,
					     void **parameters)
{
	return start(CALL(NULL), (struct launch_attributes){ .cooperative = true }, stream);
}
STUB_OF_TEN(cuLaunchCooperativeKernel);

static CUresult do_cuLaunchCooperativeKernel_ptsz(CUfunction f, SHAPE, CUstream stream,
						  void **parameters)
{
	return start(CALL(NULL), (struct launch_attributes){ .cooperative = true },
		     per_thread(stream));
}
STUB_OF_TEN(cuLaunchCooperativeKernel_ptsz);

static CUresult do_cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **parameters,
				    void **extra)
{
	struct launch_attributes attributes = { 0 };
	for (unsigned i = 0; i < config->numAttrs; i++)
		launch_set_attribute(&attributes, config->attrs[i].id, &config->attrs[i].value);
	return start(&(CUDA_KERNEL_NODE_PARAMS){ f, config->gridDimX, config->gridDimY,
						 config->gridDimZ, config->blockDimX,
						 config->blockDimY, config->blockDimZ,
						 config->sharedMemBytes, parameters, extra },
		     attributes, config->hStream);
}
STUB(cuLaunchKernelEx);

static CUresult do_cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction f,
					 void **parameters, void **extra)
{
	CUlaunchConfig own = *config;
	own.hStream = per_thread(own.hStream);
	return do_cuLaunchKernelEx(&own, f, parameters, extra);
}
STUB(cuLaunchKernelEx_ptsz);

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

CUresult cuFuncSetBlockShape(CUfunction hfunc, int x, int y, int z)
{
	memcpy(hfunc->next_launch.block, (int[]){ x, y, z }, sizeof hfunc->next_launch.block);
	return CUDA_SUCCESS;
}

CUresult cuParamSetv(CUfunction hfunc, int offset, void *ptr, unsigned int numbytes)
{
	if ((size_t)offset + numbytes > sizeof hfunc->next_launch.values)
		return CUDA_ERROR_NOT_SUPPORTED;
	memcpy(hfunc->next_launch.values + offset, ptr, numbytes);
	return CUDA_SUCCESS;
}

CUresult cuParamSetSize(CUfunction hfunc, unsigned int numbytes)
{
	hfunc->next_launch.size = numbytes;
	return numbytes > sizeof hfunc->next_launch.values ? CUDA_ERROR_NOT_SUPPORTED
							   : CUDA_SUCCESS;
}

static CUresult do_cuLaunchGrid(CUfunction f, int grid_width, int grid_height)
{
	const uint32_t *block = f->next_launch.block;
	void *extra[] = { CU_LAUNCH_PARAM_BUFFER_POINTER, f->next_launch.values,
			  CU_LAUNCH_PARAM_BUFFER_SIZE, &f->next_launch.size, CU_LAUNCH_PARAM_END };
	return do_cuLaunchKernel(f, (unsigned)grid_width, (unsigned)grid_height, 1, block[0],
				 block[1], block[2], 0, NULL, NULL, extra);
}
STUB(cuLaunchGrid);

void launch_set_attribute(struct launch_attributes *attributes, CUlaunchAttributeID id,
			  const CUlaunchAttributeValue *value)
{
	if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
		memcpy(attributes->cluster, &value->clusterDim, sizeof attributes->cluster);
	else if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
		attributes->cooperative = value->cooperative;
	else if (id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
		attributes->device_updatable = value->deviceUpdatableKernelNode.deviceUpdatable;
}
