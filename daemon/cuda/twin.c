#include "cuda/twin.h"

static const char *graph_obstacle(const void *inner);

/* The driver turns some copies and memsets into kernels of its own, which a twin then has too. */
static bool is_lowered(CUgraphNodeType type, CUgraphNode body)
{
	return (type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET) &&
	       node_type(body) == CU_GRAPH_NODE_TYPE_KERNEL;
}

static const char *node_obstacle(CUgraphNode node)
{
	CUgraphNodeType type = node_type(node);
	CUgraphNode body = pointer_at(node, graph_layout.body);
	switch (type) {
	case CU_GRAPH_NODE_TYPE_EMPTY:
		return NULL;
	case CU_GRAPH_NODE_TYPE_GRAPH:
		return graph_obstacle(pointer_at(node, graph_layout.child));
	case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
	case CU_GRAPH_NODE_TYPE_MEM_FREE:
		return "memory nodes";
	case CU_GRAPH_NODE_TYPE_CONDITIONAL:
		return "conditional nodes";
	case CU_GRAPH_NODE_TYPE_KERNEL:
	case CU_GRAPH_NODE_TYPE_MEMCPY:
	case CU_GRAPH_NODE_TYPE_MEMSET:
	case CU_GRAPH_NODE_TYPE_HOST:
	case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
	case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
		if (!body || (node_type(body) != type && !is_lowered(type, body)))
			return "nodes that the driver keeps in an unknown way";
		return type == CU_GRAPH_NODE_TYPE_KERNEL && body_is_device_updatable(body)
			       ? "nodes that kernels update"
			       : NULL;
	default:
		return "nodes for semaphores or stream memory operations";
	}
}

static const char *graph_obstacle(const void *inner)
{
	CLEANUP(nodes_free) struct nodes nodes = { 0 };
	const char *obstacle = nodes_list(inner, &nodes) ? "nodes that cannot be listed" : NULL;
	for (size_t i = 0; !obstacle && i < nodes.count; i++)
		obstacle = node_obstacle(nodes.items[i]);
	return obstacle;
}

const char *twin_obstacle(CUgraphExec executable)
{
	return graph_obstacle(pointer_at(executable, graph_layout.inner));
}

static CUresult build(const void *inner, struct twin_editor *editor, CUgraph *ret);

/* A node's copy lies between `first` and `last`, which are NULL unless it has events or copies. */
struct pair {
	CUgraphNode original, copy, first, last;
};

static CUresult add_events(CUgraph graph, const CUevent events[2], struct pair *pair)
{
	CUDA_CHECK(cuda.cuGraphAddEventRecordNode(&pair->first, graph, NULL, 0, events[0]));
	CUDA_CHECK(cuda.cuGraphAddEventRecordNode(&pair->last, graph, &pair->copy, 1, events[1]));
	return cuda.cuGraphAddDependencies_v2(graph, &pair->first, &pair->copy, NULL, 1);
}

/* Adds the copies as a chain of nodes after *last, and advances *last. */
static CUresult add_copies(CUgraph graph, CUcontext context, const struct twin_copy *copies,
			   size_t count, CUgraphNode *last)
{
	for (size_t i = 0; i < count; i++) {
		CUgraphNode before = *last;
		CUDA_MEMCPY3D copy = { .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
				       .srcDevice = copies[i].from,
				       .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
				       .dstDevice = copies[i].to,
				       .WidthInBytes = copies[i].size,
				       .Height = 1,
				       .Depth = 1 };
		CUDA_CHECK(cuda.cuGraphAddMemcpyNode(last, graph, &before, 1, &copy, context));
	}
	return CUDA_SUCCESS;
}

static CUresult add_copies_around(CUgraph graph, const struct twin_kernel *kernel,
				  struct pair *pair)
{
	CUcontext context = pointer_at(kernel->body, graph_layout.context);
	CUDA_CHECK(cuda.cuGraphAddEmptyNode(&pair->first, graph, NULL, 0));
	pair->last = pair->first;
	CUDA_CHECK(add_copies(graph, context, kernel->copies[0], kernel->copy_count, &pair->last));
	CUDA_CHECK(cuda.cuGraphAddDependencies_v2(graph, &pair->last, &pair->copy, NULL, 1));
	pair->last = pair->copy;
	return add_copies(graph, context, kernel->copies[1], kernel->copy_count, &pair->last);
}

static CUresult add_kernel(CUgraph graph, CUgraphNode body, struct twin_editor *editor,
			   struct pair *pair)
{
	struct twin_kernel kernel = { body };
	CUgraphNode *ret = &pair->copy;
	CUDA_CHECK(cuda.cuGraphKernelNodeGetParams_v2(body, &kernel.parameters));
	editor->edit(editor, &kernel);
	CUDA_CHECK(cuda.cuGraphAddKernelNode_v2(ret, graph, NULL, 0, &kernel.parameters));
	CUDA_CHECK(cuda.cuGraphKernelNodeCopyAttributes(*ret, body));
	if (*kernel.events)
		CUDA_CHECK(add_events(graph, kernel.events, pair));
	if (kernel.copy_count)
		CUDA_CHECK(add_copies_around(graph, &kernel, pair));
	return kernel.cluster.clusterDim.x
		       ? cuda.cuGraphKernelNodeSetAttribute(
				 *ret, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &kernel.cluster)
		       : CUDA_SUCCESS;
}

static CUresult add_child(CUgraph graph, CUgraphNode node, struct twin_editor *editor,
			  CUgraphNode *ret)
{
	CUgraph child;
	CUDA_CHECK(build(pointer_at(node, graph_layout.child), editor, &child));
	CUresult result = cuda.cuGraphAddChildGraphNode(ret, graph, NULL, 0, child);
	cuda.cuGraphDestroy(child);
	return result;
}

static CUresult add_node(CUgraph graph, struct twin_editor *editor, struct pair *pair)
{
	CUgraphNode node = pair->original, *ret = &pair->copy;
	CUgraphNodeType type = node_type(node);
	CUgraphNode body = pointer_at(node, graph_layout.body);
	CUDA_MEMCPY3D copy;
	CUDA_MEMSET_NODE_PARAMS set;
	CUDA_HOST_NODE_PARAMS host;
	CUevent event;
	if (type == CU_GRAPH_NODE_TYPE_GRAPH)
		return add_child(graph, node, editor, ret);
	if (type == CU_GRAPH_NODE_TYPE_EMPTY || body_is_disabled(body))
		return cuda.cuGraphAddEmptyNode(ret, graph, NULL, 0);
	CUcontext context = pointer_at(body, graph_layout.context);
	switch (node_type(body)) {
	case CU_GRAPH_NODE_TYPE_KERNEL:
		return add_kernel(graph, body, editor, pair);
	case CU_GRAPH_NODE_TYPE_MEMCPY:
		CUDA_CHECK(cuda.cuGraphMemcpyNodeGetParams(body, &copy));
		return cuda.cuGraphAddMemcpyNode(ret, graph, NULL, 0, &copy, context);
	case CU_GRAPH_NODE_TYPE_MEMSET:
		CUDA_CHECK(cuda.cuGraphMemsetNodeGetParams(body, &set));
		return cuda.cuGraphAddMemsetNode(ret, graph, NULL, 0, &set, context);
	case CU_GRAPH_NODE_TYPE_HOST:
		CUDA_CHECK(cuda.cuGraphHostNodeGetParams(body, &host));
		return cuda.cuGraphAddHostNode(ret, graph, NULL, 0, &host);
	case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
		CUDA_CHECK(cuda.cuGraphEventWaitNodeGetEvent(body, &event));
		return cuda.cuGraphAddEventWaitNode(ret, graph, NULL, 0, event);
	case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
		CUDA_CHECK(cuda.cuGraphEventRecordNodeGetEvent(body, &event));
		return cuda.cuGraphAddEventRecordNode(ret, graph, NULL, 0, event);
	default:
		return CUDA_ERROR_NOT_SUPPORTED;
	}
}

static int compare_originals(const void *one, const void *other)
{
	uintptr_t a = (uintptr_t)((const struct pair *)one)->original,
		  b = (uintptr_t)((const struct pair *)other)->original;
	return (a > b) - (a < b);
}

static struct pair pair_of(CUgraphNode original, const struct pair *pairs, size_t count)
{
	const struct pair *found =
		bsearch(&(struct pair){ original }, pairs, count, sizeof *pairs, compare_originals);
	return found ? *found : (struct pair){ 0 };
}

static CUresult fill(CUgraph graph, const void *inner, struct twin_editor *editor)
{
	CLEANUP(nodes_free) struct nodes nodes = { 0 };
	CLEANUP(edges_free) struct edges edges = { 0 };
	CUDA_CHECK(nodes_list(inner, &nodes));
	CUDA_CHECK(edges_list(&nodes, &edges));
	autofree struct pair *pairs = calloc(nodes.count + 1, sizeof *pairs);
	if (!pairs)
		return CUDA_ERROR_OUT_OF_MEMORY;
	for (size_t i = 0; i < nodes.count; i++) {
		pairs[i].original = nodes.items[i];
		CUDA_CHECK(add_node(graph, editor, &pairs[i]));
	}
	qsort(pairs, nodes.count, sizeof *pairs, compare_originals);
	for (size_t i = 0; i < edges.count; i++) {
		struct pair from = pair_of(edges.from[i], pairs, nodes.count),
			    to = pair_of(edges.to[i], pairs, nodes.count);
		edges.from[i] = from.last ? from.last : from.copy;
		edges.to[i] = to.first ? to.first : to.copy;
		/* Only an edge between two kernels can be a programmatic one. */
		if (from.last || to.first)
			edges.data[i] = (CUgraphEdgeData){ 0 };
	}
	return edges.count ? cuda.cuGraphAddDependencies_v2(graph, edges.from, edges.to, edges.data,
							    edges.count)
			   : CUDA_SUCCESS;
}

static CUresult build(const void *inner, struct twin_editor *editor, CUgraph *ret)
{
	CUDA_CHECK(cuda.cuGraphCreate(ret, 0));
	CUresult result = fill(*ret, inner, editor);
	if (result)
		cuda.cuGraphDestroy(*ret);
	return result;
}

CUresult twin_build(CUgraphExec executable, struct twin_editor *editor, CUgraph *ret)
{
	return build(pointer_at(executable, graph_layout.inner), editor, ret);
}
