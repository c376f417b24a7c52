/*
 * launch_target CUBIN...: launches the kernels of shapes.cu in every way that the driver has. A
 * command is a verb and NAME=VALUE options. The answer is "=", numbers, and the first CUDA error.
 * harness/launches.py describes the commands.
 */
#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "board.h"
#include "shapes.h"

__typeof__(cuLaunchKernel) cuLaunchKernel_ptsz;
__typeof__(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;
__typeof__(cuLaunchCooperativeKernel) cuLaunchCooperativeKernel_ptsz;
__typeof__(cuGraphLaunch) cuGraphLaunch_ptsz;

enum { STREAMS = 4, MODULES = 4, MOST_THREADS = 16, MOST_GRAPHS = 1 << 16, PERIOD = 4 };
enum { CHILD_OFFSET = 1000 };

static char **cubins, line[1024];
static CUcontext context;
static CUstream streams[STREAMS]; /* the first is the default one */
static CUdeviceptr on_gpu;
static _Atomic CUresult failure;

static struct module {
	CUmodule module;
	CUlibrary library;
} modules[MODULES];

static struct graph {
	CUgraph template;
	CUgraphExec executable;
	CUgraphNode *kernels, memset;
} graphs[MOST_GRAPHS];
static size_t graph_count;

static bool check(CUresult result)
{
	atomic_compare_exchange_strong(&failure, &(CUresult){ CUDA_SUCCESS }, result);
	return !failure;
}

/* The rest of the line, from the option's value on. NULL if it is absent. */
static const char *option(const char *name)
{
	char key[32];
	int length = snprintf(key, sizeof key, " %s=", name);
	const char *found = strstr(line, key);
	return found ? found + length : NULL;
}

static uint64_t number(const char *name, uint64_t otherwise)
{
	return option(name) ? strtoull(option(name), NULL, 0) : otherwise;
}

static const char *word(const char *name, const char *otherwise)
{
	static char text[64];
	return option(name) && sscanf(option(name), "%63s", text) == 1 ? text : otherwise;
}

static void triple(const char *name, unsigned size[3], unsigned otherwise)
{
	char *rest = (char *)option(name);
	size[0] = otherwise;
	size[1] = size[2] = 1;
	for (int i = 0; rest && i < 3; i++) {
		size[i] = (unsigned)strtoul(rest, &rest, 10);
		rest = *rest == ',' ? rest + 1 : NULL;
	}
}

static CUstream chosen_stream(void)
{
	return streams[number("stream", 1) % STREAMS];
}

static struct module *chosen_module(void)
{
	return &modules[number("module", 0) % MODULES];
}

static CUfunction chosen_function(const char *otherwise)
{
	CUfunction function = NULL;
	const char *name = word("kernel", otherwise);
	if (number("handle", 0))
		check(cuLibraryGetKernel((CUkernel *)&function, chosen_module()->library, name));
	else
		check(cuModuleGetFunction(&function, chosen_module()->module, name));
	return function;
}

struct call {
	CUDA_KERNEL_NODE_PARAMS node;
	struct {
		CUdeviceptr log;
		uint32_t n;
		uint16_t small;
		uint64_t wide;
	} values;
	void *each[4], *extra[5];
	size_t size;
	CUlaunchAttribute attributes[3];
	unsigned attribute_count;
};

static CUlaunchAttributeValue *add_attribute(struct call *call, CUlaunchAttributeID id)
{
	call->attributes[call->attribute_count].id = id;
	return &call->attributes[call->attribute_count++].value;
}

static void read_call(struct call *call)
{
	unsigned grid[3], block[3], cluster[3];
	triple("grid", grid, 2);
	triple("block", block, 32);
	triple("cluster", cluster, 0);
	*call = (struct call){
		{ chosen_function("report"), grid[0], grid[1], grid[2], block[0], block[1],
		  block[2], (unsigned)number("shared", 0) },
		{ on_gpu, (uint32_t)number("n", 0), (uint16_t)number("small", 0),
		  number("wide", 0) },
		{ &call->values.log, &call->values.n, &call->values.small, &call->values.wide },
		/* The keys may come in any order. */
		{ CU_LAUNCH_PARAM_BUFFER_SIZE, &call->size, CU_LAUNCH_PARAM_BUFFER_POINTER,
		  &call->values, CU_LAUNCH_PARAM_END },
		sizeof call->values,
	};
	if (number("extra", 0))
		call->node.extra = call->extra;
	else
		call->node.kernelParams = call->each;
	if (*cluster)
		memcpy(&add_attribute(call, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)->clusterDim,
		       cluster, sizeof cluster);
	if (number("cooperative", 0))
		add_attribute(call, CU_LAUNCH_ATTRIBUTE_COOPERATIVE)->cooperative = 1;
	if (number("updatable", 0))
		add_attribute(call, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
			->deviceUpdatableKernelNode.deviceUpdatable = 1;
}

#define SHAPE(node)                                                                                \
	(node)->gridDimX, (node)->gridDimY, (node)->gridDimZ, (node)->blockDimX,                   \
		(node)->blockDimY, (node)->blockDimZ, (node)->sharedMemBytes

static CUresult launch_once(struct call *call, CUstream stream)
{
	const CUDA_KERNEL_NODE_PARAMS *node = &call->node;
	bool ptsz = number("ptsz", 0);
	if (number("ex", 0) || option("cluster") || option("updatable"))
		return (ptsz ? cuLaunchKernelEx_ptsz : cuLaunchKernelEx)(
			&(CUlaunchConfig){ SHAPE(node), stream, call->attributes,
					   call->attribute_count },
			node->func, node->kernelParams, node->extra);
	if (number("cooperative", 0))
		return (ptsz ? cuLaunchCooperativeKernel_ptsz : cuLaunchCooperativeKernel)(
			node->func, SHAPE(node), stream, node->kernelParams);
	return (ptsz ? cuLaunchKernel_ptsz : cuLaunchKernel)(node->func, SHAPE(node), stream,
							     node->kernelParams, node->extra);
}

static void launch_times(size_t count)
{
	struct call call;
	read_call(&call);
	for (; count-- && !failure; call.values.n++)
		check(launch_once(&call, chosen_stream()));
}

static void launch(void)
{
	launch_times(number("count", 1));
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static void launch_grid(void)
{
	struct call call;
	read_call(&call);
	check(cuFuncSetBlockShape(call.node.func, (int)call.node.blockDimX, 1, 1));
	check(cuParamSetv(call.node.func, 0, &call.values, sizeof call.values));
	check(cuParamSetSize(call.node.func, sizeof call.values));
	check(cuLaunchGrid(call.node.func, (int)call.node.gridDimX, (int)call.node.gridDimY));
}

static void begin(void)
{
	check(cuStreamBeginCapture(chosen_stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
}

/* Gives the last node. */
static CUgraphNode end_capture(struct graph *graph)
{
	size_t count = 0;
	if (!check(cuStreamEndCapture(chosen_stream(), &graph->template)))
		return NULL;
	check(cuGraphGetNodes(graph->template, NULL, &count));
	graph->kernels = calloc(count + 1, sizeof(CUgraphNode));
	check(cuGraphGetNodes(graph->template, graph->kernels, &count));
	return count ? graph->kernels[count - 1] : NULL;
}

static CUgraphNode add_kernel(CUgraph graph, CUgraphNode last, const struct call *call)
{
	CUgraphNode node = NULL;
	check(cuGraphAddKernelNode(&node, graph, &last, last != NULL, &call->node));
	for (unsigned i = 0; i < call->attribute_count && !failure; i++)
		check(cuGraphKernelNodeSetAttribute(node, call->attributes[i].id,
						    &call->attributes[i].value));
	return node;
}

static CUgraphNode add_kernels(struct graph *graph, size_t count)
{
	struct call call;
	CUgraphNode last = NULL;
	read_call(&call);
	graph->kernels = calloc(count + 1, sizeof(CUgraphNode));
	check(cuGraphCreate(&graph->template, 0));
	for (size_t i = 0; i < count && !failure; i++, call.values.n++)
		last = graph->kernels[i] = add_kernel(graph->template, last, &call);
	return last;
}

static CUgraphNode add_bystander(CUgraph graph, CUgraphNode last)
{
	struct call call;
	read_call(&call);
	check(cuModuleGetFunction(&call.node.func, modules->module, "bystander"));
	return add_kernel(graph, last, &call);
}

static CUgraphNode add_child(CUgraph graph, CUgraphNode last)
{
	struct call call;
	CUgraph child = NULL;
	CUgraphNode empty = NULL, node = NULL;
	read_call(&call);
	call.values.n += CHILD_OFFSET;
	check(cuGraphCreate(&child, 0));
	check(cuGraphAddEmptyNode(&empty, child, NULL, 0));
	add_kernel(child, empty, &call);
	check(cuGraphAddChildGraphNode(&node, graph, &last, 1, child));
	check(cuGraphDestroy(child));
	return node;
}

static CUDA_MEMSET_NODE_PARAMS chosen_fill(void)
{
	return (CUDA_MEMSET_NODE_PARAMS){ .dst = on_gpu + offsetof(struct log, filled),
					  .value = (unsigned)number("fill", 0),
					  .elementSize = sizeof(uint32_t),
					  .width = 1,
					  .height = 1 };
}

static CUgraphNode add_fill_and_copy(struct graph *graph, CUgraphNode last)
{
	CUDA_MEMSET_NODE_PARAMS fill = chosen_fill();
	CUDA_MEMCPY3D copy = { .srcMemoryType = CU_MEMORYTYPE_DEVICE,
			       .srcDevice = fill.dst,
			       .dstMemoryType = CU_MEMORYTYPE_DEVICE,
			       .dstDevice = on_gpu + offsetof(struct log, copied),
			       .WidthInBytes = sizeof(uint32_t),
			       .Height = 1,
			       .Depth = 1 };
	check(cuGraphAddMemsetNode(&graph->memset, graph->template, &last, 1, &fill, context));
	check(cuGraphAddMemcpyNode(&last, graph->template, &graph->memset, 1, &copy, context));
	return last;
}

static void add_allocation(CUgraph graph, CUgraphNode last)
{
	CUgraphNode node;
	CUDA_MEM_ALLOC_NODE_PARAMS allocation = {
		.poolProps = { CU_MEM_ALLOCATION_TYPE_PINNED,
			       .location.type = CU_MEM_LOCATION_TYPE_DEVICE },
		.bytesize = 256
	};
	check(cuGraphAddMemAllocNode(&node, graph, &last, 1, &allocation));
}

static void make_template(struct graph *graph)
{
	bool captured = number("captured", 0);
	if (captured) {
		begin();
		launch_times(number("nodes", 1));
	}
	CUgraphNode last = captured ? end_capture(graph) : add_kernels(graph, number("nodes", 1));
	if (!failure && number("bystander", 0))
		last = add_bystander(graph->template, last);
	if (!failure && number("child", 0))
		last = add_child(graph->template, last);
	if (!failure && number("fill", 0))
		last = add_fill_and_copy(graph, last);
	if (!failure && number("allocation", 0))
		add_allocation(graph->template, last);
}

static void forget_template(struct graph *graph)
{
	check(cuGraphDestroy(graph->template));
	free(graph->kernels);
	*graph = (struct graph){ .executable = graph->executable };
}

static void instantiate(struct graph *graph)
{
	unsigned long long flags = 0;
	if (number("device", 0))
		flags |= CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
	if (number("allocation", 0))
		flags |= CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
	if (failure ||
	    !check(cuGraphInstantiateWithFlags(&graph->executable, graph->template, flags)))
		return;
	if (option("disabled"))
		check(cuGraphNodeSetEnabled(graph->executable,
					    graph->kernels[number("disabled", 0)], 0));
	if (!number("keep", 0))
		forget_template(graph);
}

static struct graph *chosen_graph(void)
{
	return &graphs[number("graph", 0) % MOST_GRAPHS];
}

static CUgraphNode chosen_node(void)
{
	return chosen_graph()->kernels[number("node", 0)];
}

static struct graph *new_graph(void)
{
	printf(" %zu", graph_count);
	return &graphs[graph_count++ % MOST_GRAPHS];
}

static void make_graphs(void)
{
	for (size_t left = number("count", 1); left-- && !failure;) {
		struct graph *graph = new_graph();
		make_template(graph);
		instantiate(graph);
	}
}

static void end(void)
{
	struct graph *graph = new_graph();
	end_capture(graph);
	instantiate(graph);
}

static void instantiate_again(void)
{
	check(cuGraphInstantiateWithFlags(&new_graph()->executable, chosen_graph()->template, 0));
}

static void replay(void)
{
	for (size_t i = 0; i < number("count", 1) && !failure; i++)
		check((number("ptsz", 0) ? cuGraphLaunch_ptsz : cuGraphLaunch)(
			chosen_graph()[i].executable, chosen_stream()));
}

static void upload(void)
{
	check(cuGraphUpload(chosen_graph()->executable, chosen_stream()));
}

static void set_node(void)
{
	struct call call;
	read_call(&call);
	check(cuGraphExecKernelNodeSetParams(chosen_graph()->executable, chosen_node(),
					     &call.node));
}

static void set_fill(void)
{
	CUDA_MEMSET_NODE_PARAMS fill = chosen_fill();
	check(cuGraphExecMemsetNodeSetParams(chosen_graph()->executable, chosen_graph()->memset,
					     &fill, context));
}

static void enable(void)
{
	check(cuGraphNodeSetEnabled(chosen_graph()->executable, chosen_node(),
				    (unsigned)number("on", 1)));
}

static void update(void)
{
	struct graph other = { 0 };
	CUgraphExecUpdateResultInfo info;
	make_template(&other);
	check(cuGraphExecUpdate(chosen_graph()->executable, other.template, &info));
	forget_template(&other);
}

static void remove_node(void)
{
	check(cuGraphDestroyNode(chosen_node()));
}

static void forget(void)
{
	forget_template(chosen_graph());
}

static void destroy(void)
{
	for (size_t i = 0; i < number("count", 1); i++)
		check(cuGraphExecDestroy(chosen_graph()[i].executable));
}

static void load(void)
{
	struct module *own = chosen_module();
	const char *path = cubins[number("file", 0)];
	*own = (struct module){ 0 };
	if (!number("library", 0))
		check(cuModuleLoad(&own->module, path));
	else if (check(cuLibraryLoadFromFile(&own->library, path, NULL, NULL, 0, NULL, NULL, 0)))
		check(cuLibraryGetModule(&own->module, own->library));
}

static void unload(void)
{
	const struct module *own = chosen_module();
	check(own->library ? cuLibraryUnload(own->library) : cuModuleUnload(own->module));
}

static void allow(void)
{
	CUfunction_attribute attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
	CUfunction function = chosen_function("report");
	int size = (int)number("shared", 0);
	check(number("handle", 0) ? cuKernelSetAttribute(attribute, size, (CUkernel)function, 0)
				  : cuFuncSetAttribute(function, attribute, size));
}

static void assign(void)
{
	CUdeviceptr variable = 0;
	uint32_t value = (uint32_t)number("value", 0);
	if (check(cuModuleGetGlobal(&variable, NULL, chosen_module()->module, word("name", ""))))
		check(cuMemcpyHtoD(variable, &value, sizeof value));
	check(cuStreamSynchronize(NULL));
}

static void print_words(const void *words, size_t size)
{
	for (size_t i = 0; i < size / sizeof(uint32_t); i++)
		printf(" %u", ((const uint32_t *)words)[i]);
}

static void clear(CUdeviceptr place, size_t size)
{
	check(cuMemsetD8Async(place, 0, size, streams[1]));
	check(cuStreamSynchronize(streams[1]));
}

static void show(void)
{
	enum { HEAD = offsetof(struct log, sightings) };
	static struct log log;
	check(cuStreamSynchronize(CU_STREAM_PER_THREAD));
	for (int i = 0; i < STREAMS; i++)
		check(cuStreamSynchronize(streams[i]));
	check(cuMemcpyDtoH(&log, on_gpu, HEAD));
	size_t size = HEAD + log.count % MOST_SIGHTINGS * sizeof *log.sightings;
	check(cuMemcpyDtoH(&log, on_gpu, size));
	print_words(&log, size);
	clear(on_gpu, HEAD);
}

static struct launcher {
	pthread_t thread;
	CUfunction function;
	CUstream stream;
	CUdeviceptr turns;
	CUgraphExec graph;
	atomic_uint launched;
} launchers[MOST_THREADS];
static size_t launcher_count;
static atomic_bool stopping;

static void launch_ticket(struct launcher *own, uint32_t ticket, uint32_t mask)
{
	check(cuLaunchKernel(own->function, 1, 1, 1, 32, 1, 1, 0, own->stream,
			     (void *[]){ &own->turns, &ticket, &mask }, NULL));
}

static void *keep_launching(void *launcher)
{
	struct launcher *own = launcher;
	check(cuCtxSetCurrent(context));
	for (; !stopping; own->launched += own->graph ? PERIOD : 1) {
		if (own->graph)
			check(cuGraphLaunch(own->graph, own->stream));
		else
			launch_ticket(own, own->launched, UINT32_MAX);
		/* So that what is launched soon runs. */
		if (own->launched % 64 == 0)
			check(cuStreamSynchronize(own->stream));
	}
	check(cuStreamSynchronize(own->stream));
	return NULL;
}

static void capture_tickets(struct launcher *own, bool keep)
{
	CUgraph template = NULL;
	check(cuStreamBeginCapture(own->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
	for (uint32_t ticket = 0; ticket < PERIOD; ticket++)
		launch_ticket(own, ticket, PERIOD - 1);
	check(cuStreamEndCapture(own->stream, &template));
	check(cuGraphInstantiateWithFlags(&own->graph, template, 0));
	if (!keep)
		check(cuGraphDestroy(template));
}

static void start_threads(void)
{
	stopping = false;
	launcher_count = number("threads", 1) % (MOST_THREADS + 1);
	for (size_t i = 0; i < launcher_count; i++) {
		struct launcher *own = &launchers[i];
		*own = (struct launcher){ .function = chosen_function("ordered") };
		check(cuStreamCreate(&own->stream, CU_STREAM_NON_BLOCKING));
		check(cuMemAlloc(&own->turns, sizeof(struct turns)));
		clear(own->turns, sizeof(struct turns));
		if (i < number("replaying", 0))
			capture_tickets(own, i % 2);
	}
	for (size_t i = 0; i < launcher_count; i++)
		pthread_create(&launchers[i].thread, NULL, keep_launching, &launchers[i]);
}

/* Until each thread has made a call that began after this one. */
static void await_threads(void)
{
	for (struct launcher *own = launchers; own < launchers + launcher_count; own++)
		for (unsigned before = own->launched;
		     own->launched - before < (own->graph ? 2 * PERIOD : 2);)
			usleep(100);
}

static void stop_threads(void)
{
	stopping = true;
	for (struct launcher *own = launchers; own < launchers + launcher_count; own++) {
		struct turns turns = { 0 };
		pthread_join(own->thread, NULL);
		check(cuMemcpyDtoH(&turns, own->turns, sizeof turns));
		printf(" %u", own->launched);
		print_words(&turns, sizeof turns);
	}
	launcher_count = 0;
}

static const struct {
	const char *verb;
	void (*obey)(void);
} commands[] = {
	{ "launch", launch },	    { "deprecated", launch_grid },
	{ "begin", begin },	    { "end", end },
	{ "graph", make_graphs },   { "again", instantiate_again },
	{ "replay", replay },	    { "upload", upload },
	{ "set", set_node },	    { "refill", set_fill },
	{ "enable", enable },	    { "update", update },
	{ "remove", remove_node },  { "forget", forget },
	{ "destroy", destroy },	    { "load", load },
	{ "unload", unload },	    { "allow", allow },
	{ "assign", assign },	    { "show", show },
	{ "start", start_threads }, { "await", await_threads },
	{ "stop", stop_threads },
};

static void obey(void)
{
	size_t length = strcspn(line, " \n");
	for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
		if (strlen(commands[i].verb) == length &&
		    !strncmp(line, commands[i].verb, length)) {
			commands[i].obey();
			return;
		}
	}
	check(CUDA_ERROR_NOT_FOUND);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	cubins = argv + 1;
	alarm(LIFETIME_S);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (!check(cuInit(0)) || !check(cuDevicePrimaryCtxRetain(&context, 0)))
		return 1;
	check(cuCtxSetCurrent(context));
	for (int i = 1; i < STREAMS; i++)
		check(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
	check(cuMemAlloc(&on_gpu, sizeof(struct log)));
	clear(on_gpu, sizeof(struct log));
	while (fgets(line, sizeof line, stdin)) {
		printf("=");
		obey();
		printf(" %d\n", atomic_exchange(&failure, CUDA_SUCCESS));
	}
	/* The threads may be inside the driver, which exit() would tear down under them. */
	_exit(0);
}
