/* The driver API: the kinds of a graph's nodes. */
#include <string.h>

#include "graphs.h"

void node_copy_parameters(CUgraphNode to, CUgraphNode from)
{
	free(to->launch.parameters);
	to->launch = from->launch.parameters ? launch_copy(&from->launch) : from->launch;
	to->set = from->set;
	to->copy = from->copy;
	to->event = from->event;
	to->context = from->context;
}

void graph_capture(CUgraph graph, const struct launch *launch)
{
	CUgraphNode node = graph_add(graph, TEMPLATE_NODE, CU_GRAPH_NODE_TYPE_KERNEL);
	node->launch = launch_copy(launch);
	node->context = launch->function->module->context;
	if (node->index)
		graph_connect(graph, (struct edge){ graph->nodes.items[node->index - 1], node });
}

/* NULL if the graph or a dependency is wrong. */
static CUgraphNode add(CUgraph graph, CUgraphNodeType type, const CUgraphNode *after, size_t count)
{
	if (!graph_is(graph, TEMPLATE))
		return NULL;
	for (size_t i = 0; i < count; i++)
		if (!node_is(after[i], TEMPLATE_NODE) || after[i]->graph != graph)
			return NULL;
	CUgraphNode node = graph_add(graph, TEMPLATE_NODE, type);
	for (size_t i = 0; i < count; i++)
		graph_connect(graph, (struct edge){ after[i], node });
	return node;
}

static bool has_parameters(CUgraphNode node, CUgraphNodeType type)
{
	return (node_is(node, TEMPLATE_NODE) || node_is(node, BODY)) && node->type == type;
}

static bool is_editable_kernel(CUgraphNode node)
{
	return node_is(node, TEMPLATE_NODE) && node->type == CU_GRAPH_NODE_TYPE_KERNEL;
}

CUresult cuGraphNodeGetType(CUgraphNode hNode, CUgraphNodeType *type)
{
	if (!node_is(hNode, TEMPLATE_NODE) && !node_is(hNode, BODY) && !node_is(hNode, INNER_NODE))
		return CUDA_ERROR_INVALID_VALUE;
	*type = hNode->type;
	return CUDA_SUCCESS;
}

CUresult cuGraphAddEmptyNode(CUgraphNode *phGraphNode, CUgraph hGraph,
			     const CUgraphNode *dependencies, size_t numDependencies)
{
	*phGraphNode = add(hGraph, CU_GRAPH_NODE_TYPE_EMPTY, dependencies, numDependencies);
	return *phGraphNode ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphAddEventRecordNode(CUgraphNode *phGraphNode, CUgraph hGraph,
				   const CUgraphNode *dependencies, size_t numDependencies,
				   CUevent event)
{
	*phGraphNode = add(hGraph, CU_GRAPH_NODE_TYPE_EVENT_RECORD, dependencies, numDependencies);
	if (!*phGraphNode)
		return CUDA_ERROR_INVALID_VALUE;
	(*phGraphNode)->event = event;
	return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode *phGraphNode, CUgraph hGraph,
				 const CUgraphNode *dependencies, size_t numDependencies,
				 const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
	struct launch launch;
	CUresult result = launch_prepare(&launch, nodeParams, (struct launch_attributes){ 0 });
	if (result)
		return result;
	*phGraphNode = add(hGraph, CU_GRAPH_NODE_TYPE_KERNEL, dependencies, numDependencies);
	if (!*phGraphNode) {
		free(launch.parameters);
		return CUDA_ERROR_INVALID_VALUE;
	}
	(*phGraphNode)->launch = launch;
	(*phGraphNode)->context = launch.function->module->context;
	return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode hNode, CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
	if (!has_parameters(hNode, CU_GRAPH_NODE_TYPE_KERNEL))
		return CUDA_ERROR_INVALID_VALUE;
	const struct launch *launch = &hNode->launch;
	*nodeParams = (CUDA_KERNEL_NODE_PARAMS){ launch->function,     launch->grid[0],
						 launch->grid[1],      launch->grid[2],
						 launch->block[0],     launch->block[1],
						 launch->block[2],     launch->dynamic_shared,
						 launch->parameters,   .kern = launch->kernel,
						 .ctx = hNode->context };
	return CUDA_SUCCESS;
}

static CUresult set_attributes(CUgraphNode node, struct launch_attributes attributes)
{
	struct launch launch = node->launch;
	launch.attributes = attributes;
	CUresult result = launch_check(&launch);
	if (!result)
		node->launch = launch;
	return result;
}

CUresult cuGraphKernelNodeCopyAttributes(CUgraphNode dst, CUgraphNode src)
{
	if (!is_editable_kernel(dst) || !has_parameters(src, CU_GRAPH_NODE_TYPE_KERNEL) ||
	    src->launch.attributes.device_updatable || dst->context != src->context)
		return CUDA_ERROR_INVALID_VALUE;
	return set_attributes(dst, src->launch.attributes);
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr,
				       const CUkernelNodeAttrValue *value)
{
	if (!is_editable_kernel(hNode))
		return CUDA_ERROR_INVALID_VALUE;
	struct launch_attributes attributes = hNode->launch.attributes;
	launch_set_attribute(&attributes, attr, value);
	return set_attributes(hNode, attributes);
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr,
				       CUkernelNodeAttrValue *value_out)
{
	if (!has_parameters(hNode, CU_GRAPH_NODE_TYPE_KERNEL))
		return CUDA_ERROR_INVALID_VALUE;
	const struct launch_attributes *attributes = &hNode->launch.attributes;
	memset(value_out, 0, sizeof *value_out);
	if (attr == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
		memcpy(&value_out->clusterDim, attributes->cluster, sizeof attributes->cluster);
	else if (attr == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
		value_out->cooperative = attributes->cooperative;
	else if (attr == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
		value_out->deviceUpdatableKernelNode.deviceUpdatable = attributes->device_updatable;
	else
		return CUDA_ERROR_NOT_SUPPORTED;
	return CUDA_SUCCESS;
}

CUresult cuGraphAddMemsetNode(CUgraphNode *phGraphNode, CUgraph hGraph,
			      const CUgraphNode *dependencies, size_t numDependencies,
			      const CUDA_MEMSET_NODE_PARAMS *memsetParams, CUcontext ctx)
{
	if (memsetParams->height != 1)
		return CUDA_ERROR_NOT_SUPPORTED;
	*phGraphNode = add(hGraph, CU_GRAPH_NODE_TYPE_MEMSET, dependencies, numDependencies);
	if (!*phGraphNode)
		return CUDA_ERROR_INVALID_VALUE;
	(*phGraphNode)->set = *memsetParams;
	(*phGraphNode)->context = ctx ? ctx : current_context();
	return CUDA_SUCCESS;
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode hNode, CUDA_MEMSET_NODE_PARAMS *nodeParams)
{
	if (!has_parameters(hNode, CU_GRAPH_NODE_TYPE_MEMSET))
		return CUDA_ERROR_INVALID_VALUE;
	*nodeParams = hNode->set;
	return CUDA_SUCCESS;
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *phGraphNode, CUgraph hGraph,
			      const CUgraphNode *dependencies, size_t numDependencies,
			      const CUDA_MEMCPY3D *copyParams, CUcontext ctx)
{
	if (copyParams->Height != 1 || copyParams->Depth != 1)
		return CUDA_ERROR_NOT_SUPPORTED;
	*phGraphNode = add(hGraph, CU_GRAPH_NODE_TYPE_MEMCPY, dependencies, numDependencies);
	if (!*phGraphNode)
		return CUDA_ERROR_INVALID_VALUE;
	(*phGraphNode)->copy = *copyParams;
	(*phGraphNode)->context = ctx ? ctx : current_context();
	return CUDA_SUCCESS;
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode hNode, CUDA_MEMCPY3D *nodeParams)
{
	if (!has_parameters(hNode, CU_GRAPH_NODE_TYPE_MEMCPY))
		return CUDA_ERROR_INVALID_VALUE;
	*nodeParams = hNode->copy;
	return CUDA_SUCCESS;
}

static CUgraph embed(CUgraph graph)
{
	CUgraph copy = graph_new(TEMPLATE);
	copy->is_embedded = true;
	for (size_t i = 0; i < graph->nodes.count; i++) {
		CUgraphNode from = graph->nodes.items[i],
			    node = graph_add(copy, TEMPLATE_NODE, from->type);
		node_copy_parameters(node, from);
		node->child = from->child ? embed(from->child) : NULL;
	}
	graph_copy_edges(copy, graph);
	return copy;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *phGraphNode, CUgraph hGraph,
				  const CUgraphNode *dependencies, size_t numDependencies,
				  CUgraph childGraph)
{
	if (!graph_is(childGraph, TEMPLATE) || childGraph == hGraph)
		return CUDA_ERROR_INVALID_VALUE;
	if (graph_has_memory_node(childGraph))
		return CUDA_ERROR_NOT_SUPPORTED;
	*phGraphNode = add(hGraph, CU_GRAPH_NODE_TYPE_GRAPH, dependencies, numDependencies);
	if (!*phGraphNode)
		return CUDA_ERROR_INVALID_VALUE;
	(*phGraphNode)->child = embed(childGraph);
	return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode hNode, CUgraph *phGraph)
{
	if (!node_is(hNode, TEMPLATE_NODE) || !hNode->child)
		return CUDA_ERROR_INVALID_VALUE;
	*phGraph = hNode->child;
	return CUDA_SUCCESS;
}

/* The memory is taken at once and for good, and the node does nothing when it runs. */
CUresult cuGraphAddMemAllocNode(CUgraphNode *phGraphNode, CUgraph hGraph,
				const CUgraphNode *dependencies, size_t numDependencies,
				CUDA_MEM_ALLOC_NODE_PARAMS *nodeParams)
{
	*phGraphNode = add(hGraph, CU_GRAPH_NODE_TYPE_MEM_ALLOC, dependencies, numDependencies);
	return *phGraphNode ? cuMemAlloc(&nodeParams->dptr, nodeParams->bytesize)
			    : CUDA_ERROR_INVALID_VALUE;
}
