/* The driver API: making, updating and launching executable graphs. */
#include <string.h>

#include "graphs.h"
#include "stubs.h"

__typeof__(cuGraphLaunch) cuGraphLaunch_ptsz;

static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;

/* The handle of an executable that kernels can launch is no address of the host's. */
#define ON_THE_GPU (UINT64_C(1) << 62)

static CUgraph executable_behind(CUgraphExec handle)
{
	CUgraph executable = (CUgraph)((uintptr_t)handle & ~ON_THE_GPU);
	return graph_is(executable, EXECUTABLE) ? executable : NULL;
}

static CUgraph make_inner(CUgraph executable, CUgraph template)
{
	CUgraph inner = graph_new(INNER_GRAPH);
	for (size_t i = 0; i < template->nodes.count; i++) {
		CUgraphNode from = template->nodes.items[i],
			    node = graph_add(inner, INNER_NODE, from->type);
		node->child = from->child ? make_inner(executable, from->child) : NULL;
		node->context = from->context;
		if (!has_body(from->type))
			continue;
		CUgraphNode body = node->origin = graph_add(executable, BODY, from->type);
		node_copy_parameters(body, from);
		body->origin = from;
		body->serial = from->serial;
		nodes_append(&executable->by_serial, body);
	}
	graph_copy_edges(inner, template);
	return inner;
}

/* Of the nodes that are ready, the newest runs first, which shows a missing edge. False at a cycle.
 */
static bool schedule(struct nodes *in_turn, CUgraph inner)
{
	/* Each list counts from 1, and ends with 0. */
	struct {
		size_t waits, first_edge, next_ready;
	} *nodes = calloc(inner->nodes.count + 1, sizeof *nodes);
	size_t *next_edge = calloc(inner->edge_count + 1, sizeof *next_edge), ready = 0, done = 0;
	for (size_t i = 1; i <= inner->edge_count; i++) {
		const struct edge *edge = &inner->edges[i - 1];
		nodes[edge->to->index + 1].waits++;
		next_edge[i] = nodes[edge->from->index + 1].first_edge;
		nodes[edge->from->index + 1].first_edge = i;
	}
	for (size_t i = 1; i <= inner->nodes.count; i++) {
		nodes[i].next_ready = ready;
		ready = nodes[i].waits ? ready : i;
	}
	while (ready) {
		CUgraphNode node = inner->nodes.items[ready - 1];
		size_t edge = nodes[ready].first_edge;
		ready = nodes[ready].next_ready;
		if (node->origin)
			nodes_append(in_turn, node->origin);
		done += !node->child || schedule(in_turn, node->child);
		for (; edge; edge = next_edge[edge]) {
			size_t to = inner->edges[edge - 1].to->index + 1;
			nodes[to].next_ready = ready;
			ready = --nodes[to].waits ? ready : to;
		}
	}
	free(nodes);
	free(next_edge);
	return done == inner->nodes.count;
}

static int by_serial(const void *one, const void *other)
{
	uint64_t a = (*(const CUgraphNode *)one)->serial, b = (*(const CUgraphNode *)other)->serial;
	return (a > b) - (a < b);
}

static void free_executable(CUgraph executable)
{
	graph_free(executable->inner);
	free(executable->in_turn.items);
	free(executable->by_serial.items);
	graph_free(executable);
}

static bool is_device_updatable(CUgraph graph)
{
	for (size_t i = 0; i < graph->nodes.count; i++)
		if (graph->nodes.items[i]->launch.attributes.device_updatable)
			return true;
	return false;
}

static void require_functions(CUgraph executable)
{
	for (size_t i = 0; i < executable->nodes.count; i++)
		if (executable->nodes.items[i]->type == CU_GRAPH_NODE_TYPE_KERNEL)
			launch_require_function(&executable->nodes.items[i]->launch);
}

static CUresult do_cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
					       unsigned long long flags)
{
	enum {
		KNOWN = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
			CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH |
			CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY
	};
	if (!graph_is(hGraph, TEMPLATE) || flags & ~(unsigned long long)KNOWN)
		return CUDA_ERROR_INVALID_VALUE;
	if (hGraph->first_executable &&
	    (graph_has_memory_node(hGraph) || is_device_updatable(hGraph)))
		return CUDA_ERROR_NOT_SUPPORTED;
	if (step_fails("cuGraphInstantiate"))
		return CUDA_ERROR_OUT_OF_MEMORY;
	CUgraph executable = graph_new(EXECUTABLE);
	executable->flags = flags;
	executable->inner = make_inner(executable, hGraph);
	executable->inner->template = executable;
	require_functions(executable);
	if (!schedule(&executable->in_turn, executable->inner)) {
		free_executable(executable);
		return CUDA_ERROR_INVALID_VALUE;
	}
	if (executable->by_serial.count)
		qsort(executable->by_serial.items, executable->by_serial.count, sizeof(CUgraphNode),
		      by_serial);
	pthread_mutex_init(&executable->lock, NULL);
	pthread_mutex_lock(&lists_lock);
	executable->template = hGraph;
	executable->link = &hGraph->first_executable;
	executable->next_executable = hGraph->first_executable;
	if (executable->next_executable)
		executable->next_executable->link = &executable->next_executable;
	hGraph->first_executable = executable;
	pthread_mutex_unlock(&lists_lock);
	*phGraphExec =
		(CUgraphExec)((uintptr_t)executable |
			      (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH ? ON_THE_GPU : 0));
	return CUDA_SUCCESS;
}
STUB(cuGraphInstantiateWithFlags);

void executables_forget(CUgraph template, CUgraphNode node)
{
	pthread_mutex_lock(&lists_lock);
	for (CUgraph each = template->first_executable; each; each = each->next_executable) {
		for (size_t i = 0; i < each->nodes.count; i++)
			if (!node || each->nodes.items[i]->origin == node)
				each->nodes.items[i]->origin = NULL;
		if (!node)
			each->template = NULL;
	}
	pthread_mutex_unlock(&lists_lock);
}

static CUresult do_cuGraphExecDestroy(CUgraphExec hGraphExec)
{
	CUgraph executable = executable_behind(hGraphExec);
	if (!executable)
		return CUDA_ERROR_INVALID_VALUE;
	pthread_mutex_lock(&lists_lock);
	if (executable->template) {
		*executable->link = executable->next_executable;
		if (executable->next_executable)
			executable->next_executable->link = executable->link;
	}
	pthread_mutex_unlock(&lists_lock);
	free_executable(executable);
	return CUDA_SUCCESS;
}
STUB(cuGraphExecDestroy);

CUresult cuGraphExecGetFlags(CUgraphExec hGraphExec, cuuint64_t *flags)
{
	CUgraph executable = executable_behind(hGraphExec);
	if (executable)
		*flags = executable->flags;
	return executable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* NULL unless the node is one of the template's from which the executable was made. */
static CUgraphNode body_of(CUgraphExec handle, CUgraphNode node)
{
	CUgraph executable = executable_behind(handle);
	if (!executable || !node_is(node, TEMPLATE_NODE) || !executable->by_serial.count)
		return NULL;
	CUgraphNode *found = bsearch(&node, executable->by_serial.items,
				     executable->by_serial.count, sizeof(CUgraphNode), by_serial);
	return found ? *found : NULL;
}

static CUresult do_cuGraphExecKernelNodeSetParams_v2(CUgraphExec hGraphExec, CUgraphNode hNode,
						     const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
	CUgraphNode body = body_of(hGraphExec, hNode);
	struct launch launch;
	if (!body || body->type != CU_GRAPH_NODE_TYPE_KERNEL ||
	    step_fails("cuGraphExecKernelNodeSetParams"))
		return CUDA_ERROR_INVALID_VALUE;
	CUresult result = launch_prepare(&launch, nodeParams, body->launch.attributes);
	if (result)
		return result;
	if (launch.function->module->context != body->context) {
		free(launch.parameters);
		return CUDA_ERROR_INVALID_VALUE;
	}
	pthread_mutex_lock(&body->graph->lock);
	free(body->launch.parameters);
	body->launch = launch;
	pthread_mutex_unlock(&body->graph->lock);
	return CUDA_SUCCESS;
}
STUB(cuGraphExecKernelNodeSetParams_v2);

static CUresult do_cuGraphExecMemsetNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
						  const CUDA_MEMSET_NODE_PARAMS *memsetParams,
						  CUcontext ctx)
{
	CUgraphNode body = body_of(hGraphExec, hNode);
	if (!body || body->type != CU_GRAPH_NODE_TYPE_MEMSET || memsetParams->height != 1 ||
	    (ctx && ctx != body->context))
		return CUDA_ERROR_INVALID_VALUE;
	body->set = *memsetParams;
	return CUDA_SUCCESS;
}
STUB(cuGraphExecMemsetNodeSetParams);

static CUresult do_cuGraphNodeSetEnabled(CUgraphExec hGraphExec, CUgraphNode hNode,
					 unsigned int isEnabled)
{
	CUgraphNode body = body_of(hGraphExec, hNode);
	if (body)
		body->is_disabled = !isEnabled;
	return body ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
STUB(cuGraphNodeSetEnabled);

static CUgraphExecUpdateResult compare(CUgraph inner, CUgraph graph);

static CUgraphExecUpdateResult compare_nodes(CUgraphNode own, CUgraphNode node)
{
	if (own->type != node->type)
		return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
	if (own->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
		return CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED;
	if (!own->origin)
		return own->child ? compare(own->child, node->child) : CU_GRAPH_EXEC_UPDATE_SUCCESS;
	const struct launch_attributes *old = &own->origin->launch.attributes,
				       *new = &node->launch.attributes;
	if (old->device_updatable || new->device_updatable)
		return CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED;
	if (old->cooperative != new->cooperative)
		return CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED;
	return own->context == node->context ? CU_GRAPH_EXEC_UPDATE_SUCCESS
					     : CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED;
}

static CUgraphExecUpdateResult compare(CUgraph inner, CUgraph graph)
{
	CUgraphExecUpdateResult result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
	if (inner->nodes.count != graph->nodes.count || inner->edge_count != graph->edge_count)
		return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
	for (size_t i = 0; i < inner->edge_count; i++)
		if (inner->edges[i].from->index != graph->edges[i].from->index ||
		    inner->edges[i].to->index != graph->edges[i].to->index)
			return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
	for (size_t i = 0; i < inner->nodes.count && !result; i++)
		result = compare_nodes(inner->nodes.items[i], graph->nodes.items[i]);
	return result;
}

static void update(CUgraph inner, CUgraph graph)
{
	for (size_t i = 0; i < inner->nodes.count; i++) {
		CUgraphNode own = inner->nodes.items[i], node = graph->nodes.items[i];
		if (own->child)
			update(own->child, node->child);
		else if (own->origin)
			node_copy_parameters(own->origin, node);
	}
}

static CUresult do_cuGraphExecUpdate_v2(CUgraphExec hGraphExec, CUgraph hGraph,
					CUgraphExecUpdateResultInfo *resultInfo)
{
	CUgraph executable = executable_behind(hGraphExec);
	if (!executable || !graph_is(hGraph, TEMPLATE))
		return CUDA_ERROR_INVALID_VALUE;
	*resultInfo = (CUgraphExecUpdateResultInfo){ compare(executable->inner, hGraph) };
	if (resultInfo->result)
		return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
	pthread_mutex_lock(&executable->lock);
	update(executable->inner, hGraph);
	pthread_mutex_unlock(&executable->lock);
	return CUDA_SUCCESS;
}
STUB(cuGraphExecUpdate_v2);

static CUresult fill(const CUDA_MEMSET_NODE_PARAMS *set)
{
	uint8_t *place = gpu_resolve(set->dst, set->width * set->elementSize);
	for (size_t i = 0; place && i < set->width; i++)
		memcpy(place + i * set->elementSize, &set->value, set->elementSize);
	return place ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult copy(const CUDA_MEMCPY3D *copy)
{
	size_t size = copy->WidthInBytes;
	uint8_t *to = copy->dstMemoryType == CU_MEMORYTYPE_HOST
			      ? copy->dstHost
			      : gpu_resolve(copy->dstDevice, size);
	const uint8_t *from = copy->srcMemoryType == CU_MEMORYTYPE_HOST
				      ? copy->srcHost
				      : gpu_resolve(copy->srcDevice, size);
	if (to && from)
		memmove(to + copy->dstXInBytes, from + copy->srcXInBytes, size);
	return to && from ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult run(CUgraphNode body, CUstream stream)
{
	if (body->type == CU_GRAPH_NODE_TYPE_KERNEL)
		return launch_submit(&body->launch, stream, &body->graph->last_grid);
	if (body->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD)
		return cuEventRecord(body->event, stream);
	CUresult result = cuStreamSynchronize(stream);
	if (result)
		return result;
	machine_lock();
	result = body->type == CU_GRAPH_NODE_TYPE_MEMSET ? fill(&body->set) : copy(&body->copy);
	machine_unlock();
	return result;
}

static CUresult do_cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
	CUgraph executable = executable_behind(hGraphExec);
	CUstream stream = stream_behind(hStream);
	if (!executable || stream->captured)
		return executable ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
				  : CUDA_ERROR_INVALID_VALUE;
	pthread_mutex_lock(&executable->lock);
	require_functions(executable);
	cupti_note_graph(&executable->cupti_epoch);
	CUresult result = grid_await(executable->last_grid);
	for (size_t i = 0; i < executable->in_turn.count && !result; i++)
		if (!executable->in_turn.items[i]->is_disabled)
			result = run(executable->in_turn.items[i], stream);
	pthread_mutex_unlock(&executable->lock);
	return result;
}
STUB(cuGraphLaunch);

static CUresult do_cuGraphLaunch_ptsz(CUgraphExec hGraphExec, CUstream hStream)
{
	return do_cuGraphLaunch(hGraphExec, per_thread(hStream));
}
STUB(cuGraphLaunch_ptsz);

static CUresult do_cuGraphUpload(CUgraphExec hGraphExec, CUstream hStream)
{
	CUgraph executable = executable_behind(hGraphExec);
	(void)hStream;
	if (executable)
		require_functions(executable);
	return executable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
STUB(cuGraphUpload);
