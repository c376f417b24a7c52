#include "table_driver.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>

#include "../sim/stubs.h"

enum { MOST_MODULES = 1024, TEMPLATE = 1, EXECUTABLE, INNER };

struct CUfunc_st {
	CUmodule module;
	uint32_t version; /* 0 once it is unloaded */
};

struct CUmod_st {
	CUmodule older;
	CUcontext context;
	uint32_t number;
	struct CUfunc_st function;
};

struct CUctx_st {
	CUcontext older;
	CUmodule newest_module;
	uint32_t *captures;
};

struct CUgraphNode_st {
	CUgraphNodeType type;
	CUfunction function;
	uint32_t width, argument;
	void *pointer;	  /* to the argument */
	CUgraphNode link; /* an inner node's body, or a body's origin */
	CUcontext context;
	bool is_disabled; /* never */
};

/* Its nodes are a chain, and run in the order in which they were added. */
struct CUgraph_st {
	uint64_t kind;
	CUgraph template, inner;
	size_t count;
	CUgraphNode nodes[MOST_NODES];
	CUgraph instance; /* a template has one at most */
	char rest[1024];
};

_Thread_local struct runs runs;
struct driver driver;

static struct CUctx_st only_context = { .captures = &(uint32_t){ 0 } };
static CUcontext newest_context = &only_context;
static struct CUmod_st modules[MOST_MODULES];

void require(bool holds, const char *what, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: %s does not hold\n", file, line, what);
	abort();
}

/* These order nothing, which would hide races. */
static CUresult tally(atomic_int *count, int more)
{
	atomic_fetch_add_explicit(count, more, memory_order_relaxed);
	return CUDA_SUCCESS;
}

static bool take(atomic_bool *flag)
{
	return atomic_exchange_explicit(flag, false, memory_order_relaxed);
}

static CUresult do_nothing(void)
{
	return CUDA_SUCCESS;
}

static CUresult result_text(CUresult result, const char **name)
{
	*name = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
	return CUDA_SUCCESS;
}

static CUresult current_context(CUcontext *ret)
{
	*ret = &only_context;
	return CUDA_SUCCESS;
}

static CUresult stream_context(CUstream stream, CUcontext *ret)
{
	(void)stream;
	return current_context(ret);
}

static CUresult context_id(CUcontext context, unsigned long long *ret)
{
	*ret = 1;
	return context == &only_context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

static CUresult context_device(CUdevice *ret)
{
	*ret = 0;
	return CUDA_SUCCESS;
}

static CUresult device_attribute(int *ret, CUdevice_attribute attribute, CUdevice device)
{
	*ret = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 4 : 48 << 10;
	return device ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

static CUresult is_capturing(CUstream stream, CUstreamCaptureStatus *ret)
{
	(void)stream;
	*ret = CU_STREAM_CAPTURE_STATUS_NONE;
	return CUDA_SUCCESS;
}

static CUresult create_event(CUevent *ret, unsigned flags)
{
	*ret = (CUevent)malloc(flags);
	return tally(&driver.events, 1);
}

static CUresult destroy_event(CUevent event)
{
	free(event);
	return tally(&driver.events, -1);
}

static CUresult wait_for_event(CUstream stream, CUevent event, unsigned flags)
{
	(void)stream;
	REQUIRE(event && !flags);
	return tally(&driver.waits, 1);
}

/* Only one thread loads and unloads. The lowest free handle is used again. */
CUfunction driver_load(uint32_t version, CUmodule *ret)
{
	static uint32_t last_number;
	CUmodule module = modules;
	while (module->function.version)
		REQUIRE(++module < modules + MOST_MODULES);
	*module = (struct CUmod_st){
		only_context.newest_module, &only_context, ++last_number, { module, version }
	};
	*ret = only_context.newest_module = module;
	tally(&driver.modules, 1);
	return &module->function;
}

static CUresult load(CUmodule *ret, const void *image)
{
	if (take(&driver.fails_load))
		return CUDA_ERROR_OUT_OF_MEMORY;
	driver_load(*(const uint32_t *)image, ret);
	return CUDA_SUCCESS;
}

static CUresult do_cuModuleUnload(CUmodule module)
{
	CUmodule *link = &only_context.newest_module;
	REQUIRE(module->function.version);
	while (*link != module)
		link = &(*link)->older;
	*link = module->older;
	module->function.version = 0;
	return tally(&driver.modules, -1);
}
STUB(cuModuleUnload);

static CUresult get_function(CUfunction *ret, CUmodule module, const char *name)
{
	*ret = &module->function;
	return *name ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static CUresult function_module(CUmodule *ret, CUfunction function)
{
	REQUIRE(function->version);
	*ret = function->module;
	return CUDA_SUCCESS;
}

static CUresult get_function_attribute(int *ret, CUfunction_attribute attribute,
				       CUfunction function)
{
	REQUIRE(function->version);
	*ret = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
	return CUDA_SUCCESS;
}

static CUresult function_parameter(CUfunction function, size_t index, size_t *offset, size_t *size)
{
	REQUIRE(function->version);
	*offset = 0;
	*size = sizeof(uint32_t);
	return take(&driver.fails_parameters) ? CUDA_ERROR_NOT_SUPPORTED
	       : index			      ? CUDA_ERROR_INVALID_VALUE
					      : CUDA_SUCCESS;
}

static void run(CUfunction function, uint32_t width, uint32_t argument)
{
	/* Another thread gets its chance to unload the function in the midst of a launch. */
	sched_yield();
	REQUIRE(function->version);
	runs.items[runs.count++] = (struct run){ function->version, width, argument };
}

static CUresult do_cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
				  unsigned by, unsigned bz, unsigned shared, CUstream stream,
				  void **pointers, void **extra)
{
	(void)stream;
	REQUIRE(gy * gz * bx * by * bz == 1 && !shared && !pointers != !extra);
	runs.count = 0;
	if (take(&driver.fails_launch))
		return CUDA_ERROR_OUT_OF_MEMORY;
	run(f, gx, *(uint32_t *)(pointers ? *pointers : extra[1]));
	return CUDA_SUCCESS;
}
STUB_OF_ELEVEN(cuLaunchKernel);

static CUgraph new_graph(uint64_t kind)
{
	CUgraph graph = calloc(1, sizeof *graph);
	graph->kind = kind;
	return graph;
}

static void free_graph(CUgraph graph)
{
	for (size_t i = 0; i < graph->count; i++)
		free(graph->nodes[i]);
	free(graph);
}

static CUgraphNode add(CUgraph graph, struct CUgraphNode_st node)
{
	REQUIRE(graph->count < MOST_NODES);
	CUgraphNode own = graph->nodes[graph->count++] = malloc(sizeof node);
	*own = node;
	own->pointer = &own->argument;
	return own;
}

static CUresult create_graph(CUgraph *ret, unsigned flags)
{
	*ret = new_graph(TEMPLATE + flags);
	return tally(&driver.templates, 1);
}

static CUresult do_cuGraphDestroy(CUgraph graph)
{
	REQUIRE(graph->kind == TEMPLATE);
	if (graph->instance)
		graph->instance->template = NULL;
	free_graph(graph);
	return tally(&driver.templates, -1);
}
STUB(cuGraphDestroy);

static CUresult add_kernel(CUgraphNode *ret, CUgraph graph, const CUgraphNode *after, size_t count,
			   const CUDA_KERNEL_NODE_PARAMS_v2 *launch)
{
	REQUIRE(!after && !count && launch->func->version);
	*ret = add(graph,
		   (struct CUgraphNode_st){ CU_GRAPH_NODE_TYPE_KERNEL, launch->func,
					    launch->gridDimX, *(uint32_t *)*launch->kernelParams });
	return CUDA_SUCCESS;
}

static CUresult add_empty(CUgraphNode *ret, CUgraph graph, const CUgraphNode *after, size_t count)
{
	REQUIRE(!after && !count);
	*ret = add(graph, (struct CUgraphNode_st){ CU_GRAPH_NODE_TYPE_EMPTY });
	return CUDA_SUCCESS;
}

void driver_add_node(CUgraph graph, CUgraphNodeType type)
{
	add(graph, (struct CUgraphNode_st){ type });
}

CUgraph driver_chain(CUfunction function, size_t count, CUgraphNode nodes[MOST_NODES])
{
	CUgraph graph;
	create_graph(&graph, 0);
	for (uint32_t i = 0; i < count; i++)
		nodes[i] = add(graph, (struct CUgraphNode_st){ CU_GRAPH_NODE_TYPE_KERNEL, function,
							       1, i });
	return graph;
}

static CUresult get_nodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
	REQUIRE(graph->kind == TEMPLATE);
	*count = graph->count;
	if (nodes)
		memcpy(nodes, graph->nodes, *count * sizeof(CUgraphNode));
	return CUDA_SUCCESS;
}

static CUresult get_dependencies(CUgraphNode node, CUgraphNode *from, CUgraphEdgeData *data,
				 size_t *count)
{
	REQUIRE(node && !from && !data);
	*count = 0;
	return CUDA_SUCCESS;
}

static CUresult get_type(CUgraphNode node, CUgraphNodeType *ret)
{
	*ret = node->type;
	return CUDA_SUCCESS;
}

static CUresult get_launch(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v2 *ret)
{
	*ret = (CUDA_KERNEL_NODE_PARAMS_v2){ node->function, node->width, 1, 1, 1, 1, 1, 0,
					     &node->pointer };
	return CUDA_SUCCESS;
}

static CUresult do_cuGraphInstantiateWithFlags(CUgraphExec *ret, CUgraph graph,
					       unsigned long long flags)
{
	CUgraph executable = new_graph(EXECUTABLE);
	REQUIRE(!flags && !graph->instance);
	executable->template = graph;
	executable->inner = new_graph(INNER);
	for (size_t i = 0; i < graph->count; i++) {
		CUgraphNode node = graph->nodes[i],
			    inner = add(executable->inner, (struct CUgraphNode_st){ node->type });
		if (node->type != CU_GRAPH_NODE_TYPE_KERNEL)
			continue;
		inner->link = add(executable, *node);
		inner->link->link = node;
	}
	*ret = (CUgraphExec)(graph->instance = executable);
	return tally(&driver.executables, 1);
}
STUB(cuGraphInstantiateWithFlags);

static CUresult do_cuGraphExecDestroy(CUgraphExec handle)
{
	CUgraph executable = (CUgraph)handle;
	if (executable->template)
		executable->template->instance = NULL;
	free_graph(executable->inner);
	free_graph(executable);
	return tally(&driver.executables, -1);
}
STUB(cuGraphExecDestroy);

static CUresult get_flags(CUgraphExec executable, cuuint64_t *ret)
{
	REQUIRE(((CUgraph)executable)->kind == EXECUTABLE);
	*ret = 0;
	return CUDA_SUCCESS;
}

static CUgraphNode body_of(CUgraphExec handle, CUgraphNode node)
{
	CUgraph executable = (CUgraph)handle;
	size_t i = 0;
	REQUIRE(executable->template);
	while (executable->nodes[i]->link != node)
		REQUIRE(++i < executable->count);
	return executable->nodes[i];
}

static CUresult do_cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
						     const CUDA_KERNEL_NODE_PARAMS_v2 *launch)
{
	CUgraphNode body = body_of(executable, node);
	REQUIRE(launch->func->version);
	body->function = launch->func;
	body->width = launch->gridDimX;
	body->argument = *(uint32_t *)*launch->kernelParams;
	return CUDA_SUCCESS;
}
STUB(cuGraphExecKernelNodeSetParams_v2);

static CUresult do_cuGraphExecUpdate_v2(CUgraphExec handle, CUgraph graph,
					CUgraphExecUpdateResultInfo *info)
{
	CUgraph inner = ((CUgraph)handle)->inner;
	(void)info;
	for (size_t i = 0; i < graph->count; i++)
		if (inner->count != graph->count || inner->nodes[i]->type != graph->nodes[i]->type)
			return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
	for (size_t i = 0; i < graph->count; i++) {
		CUgraphNode body = inner->nodes[i]->link, node = graph->nodes[i];
		if (!body)
			continue;
		body->function = node->function;
		body->width = node->width;
		body->argument = node->argument;
	}
	return CUDA_SUCCESS;
}
STUB(cuGraphExecUpdate_v2);

static CUresult do_cuGraphLaunch(CUgraphExec handle, CUstream stream)
{
	CUgraph executable = (CUgraph)handle;
	(void)stream;
	runs.count = 0;
	while (atomic_load_explicit(&driver.holds_graph_launches, memory_order_relaxed)) {
		driver.is_holding = true;
		sleep_ms(1);
	}
	if (take(&driver.fails_graph_launch))
		return CUDA_ERROR_OUT_OF_MEMORY;
	for (size_t i = 0; i < executable->count; i++) {
		CUgraphNode body = executable->nodes[i];
		run(body->function, body->width, body->argument);
	}
	return CUDA_SUCCESS;
}
STUB(cuGraphLaunch);

static void fill_table(void)
{
#define X(name)                                                                                    \
	if (!(cuda.name = dlsym(RTLD_DEFAULT, #name)))                                             \
		cuda.name = (__typeof__(cuda.name))(void (*)(void))do_nothing;
	CUDA_CALLS(X)
	CUDA_LAUNCH_CALLS(X)
#undef X
	cuda.cuGetErrorName = result_text;
	cuda.cuCtxGetCurrent = current_context;
	cuda.cuCtxGetId = context_id;
	cuda.cuCtxGetDevice = context_device;
	cuda.cuDeviceGetAttribute = device_attribute;
	cuda.cuStreamGetCtx = stream_context;
	cuda.cuStreamIsCapturing = is_capturing;
	cuda.cuEventCreate = create_event;
	cuda.cuEventDestroy_v2 = destroy_event;
	cuda.cuStreamWaitEvent = wait_for_event;
	cuda.cuModuleLoadData = load;
	cuda.cuModuleGetFunction = get_function;
	cuda.cuFuncGetModule = function_module;
	cuda.cuFuncGetAttribute = get_function_attribute;
	cuda.cuFuncGetParamInfo = function_parameter;
	cuda.cuGraphCreate = create_graph;
	cuda.cuGraphAddKernelNode_v2 = add_kernel;
	cuda.cuGraphAddEmptyNode = add_empty;
	cuda.cuGraphGetNodes = get_nodes;
	cuda.cuGraphNodeGetDependencies_v2 = get_dependencies;
	cuda.cuGraphNodeGetType = get_type;
	cuda.cuGraphKernelNodeGetParams_v2 = get_launch;
	cuda.cuGraphExecGetFlags = get_flags;
}

#define IN(type, member) offsetof(struct CU##type##_st, member)

void driver_start(struct layout *layout, uint64_t *address, CUcontext *context)
{
	fill_table();
	*address = (uintptr_t)&newest_context;
	*context = &only_context;
	*layout = (struct layout){
		.context = { IN(ctx, older), IN(ctx, newest_module), IN(ctx, captures) },
		.module = { IN(mod, older), IN(mod, context), .number = IN(mod, number) },
		.graph = { .template = IN(graph, template),
			   .inner = IN(graph, inner),
			   .body = IN(graphNode, link),
			   .origin = IN(graphNode, link),
			   .context = IN(graphNode, context),
			   .function = IN(graphNode, function),
			   .disabled = IN(graphNode, is_disabled) },
	};
}
