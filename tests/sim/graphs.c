/* The driver API: template graphs and their edges. */
#include "graphs.h"

#include <string.h>

#include "pool.h"
#include "stubs.h"

/* A graph's address comes back at once, and a node's only after a while. */
static struct pool graph_pool = POOL(struct CUgraph_st, 0),
		   executable_pool = POOL(struct CUgraph_st, 0),
		   node_pool = POOL(struct CUgraphNode_st, 1024);

bool graph_is(CUgraph graph, enum graph_kind kind)
{
	if (graph && graph->id == POISON)
		misuse("a graph that has been destroyed");
	return graph && graph->kind == kind;
}

bool node_is(CUgraphNode node, enum node_kind kind)
{
	if (node && node->kind == POISON)
		misuse("a graph's node that has been destroyed");
	return node && node->kind == kind;
}

/* An array's capacity is the next power of two. */
static void *with_room(void *items, size_t count, size_t size)
{
	return count & (count - 1) ? items : reallocarray(items, count ? 2 * count : 1, size);
}

void nodes_append(struct nodes *nodes, CUgraphNode node)
{
	nodes->items = with_room(nodes->items, nodes->count, sizeof(CUgraphNode));
	nodes->items[nodes->count++] = node;
}

void graph_connect(CUgraph graph, struct edge edge)
{
	graph->edges = with_room(graph->edges, graph->edge_count, sizeof edge);
	graph->edges[graph->edge_count++] = edge;
}

void graph_copy_edges(CUgraph to, CUgraph from)
{
	for (size_t i = 0; i < from->edge_count; i++)
		graph_connect(to, (struct edge){ to->nodes.items[from->edges[i].from->index],
						 to->nodes.items[from->edges[i].to->index],
						 from->edges[i].data });
}

CUgraph graph_new(enum graph_kind kind)
{
	static atomic_uint last_id;
	CUgraph graph = pool_take(kind == EXECUTABLE ? &executable_pool : &graph_pool);
	graph->id = ++last_id;
	graph->kind = kind;
	return graph;
}

CUgraphNode graph_add(CUgraph graph, enum node_kind kind, CUgraphNodeType type)
{
	static _Atomic uint64_t last_serial;
	CUgraphNode node = pool_take(&node_pool);
	*node = (struct CUgraphNode_st){ kind, type, ++last_serial, graph->nodes.count, graph };
	nodes_append(&graph->nodes, node);
	return node;
}

bool graph_has_memory_node(CUgraph graph)
{
	for (size_t i = 0; i < graph->nodes.count; i++)
		if (graph->nodes.items[i]->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
			return true;
	return false;
}

void node_free(CUgraphNode node)
{
	if (node->child)
		graph_free(node->child);
	free(node->launch.parameters);
	pool_give(&node_pool, node);
}

void graph_free(CUgraph graph)
{
	for (size_t i = 0; i < graph->nodes.count; i++)
		node_free(graph->nodes.items[i]);
	free(graph->nodes.items);
	free(graph->edges);
	pool_give(graph->kind == EXECUTABLE ? &executable_pool : &graph_pool, graph);
}

CUresult cuGraphCreate(CUgraph *phGraph, unsigned int flags)
{
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	*phGraph = graph_new(TEMPLATE);
	return CUDA_SUCCESS;
}

static CUresult do_cuGraphDestroy(CUgraph hGraph)
{
	if (!graph_is(hGraph, TEMPLATE) || hGraph->is_embedded)
		return CUDA_ERROR_INVALID_VALUE;
	executables_forget(hGraph, NULL);
	graph_free(hGraph);
	return CUDA_SUCCESS;
}
STUB(cuGraphDestroy);

static CUresult do_cuGraphDestroyNode(CUgraphNode hNode)
{
	if (!node_is(hNode, TEMPLATE_NODE) || graph_has_memory_node(hNode->graph))
		return CUDA_ERROR_INVALID_VALUE;
	CUgraph graph = hNode->graph;
	size_t kept = 0;
	for (size_t i = 0; i < graph->edge_count; i++)
		if (graph->edges[i].from != hNode && graph->edges[i].to != hNode)
			graph->edges[kept++] = graph->edges[i];
	graph->edge_count = kept;
	graph->nodes.count--;
	for (size_t i = hNode->index; i < graph->nodes.count; i++) {
		graph->nodes.items[i] = graph->nodes.items[i + 1];
		graph->nodes.items[i]->index = i;
	}
	executables_forget(graph, hNode);
	node_free(hNode);
	return CUDA_SUCCESS;
}
STUB(cuGraphDestroyNode);

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes)
{
	if (!graph_is(hGraph, TEMPLATE))
		return CUDA_ERROR_INVALID_VALUE;
	for (size_t i = 0; nodes && i < *numNodes; i++)
		nodes[i] = i < hGraph->nodes.count ? hGraph->nodes.items[i] : NULL;
	if (!nodes || *numNodes > hGraph->nodes.count)
		*numNodes = hGraph->nodes.count;
	return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode hNode, CUgraphNode *dependencies,
				       CUgraphEdgeData *edgeData, size_t *numDependencies)
{
	size_t count = 0;
	if (!node_is(hNode, TEMPLATE_NODE) && !node_is(hNode, INNER_NODE))
		return CUDA_ERROR_INVALID_VALUE;
	for (const struct edge *edge = hNode->graph->edges;
	     edge < hNode->graph->edges + hNode->graph->edge_count; edge++) {
		if (edge->to != hNode || (dependencies && count == *numDependencies))
			continue;
		if (dependencies && !edgeData && (edge->data.type || edge->data.from_port))
			return CUDA_ERROR_LOSSY_QUERY;
		if (dependencies)
			dependencies[count] = edge->from;
		if (edgeData)
			edgeData[count] = edge->data;
		count++;
	}
	*numDependencies = count;
	return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies_v2(CUgraph hGraph, const CUgraphNode *from, const CUgraphNode *to,
				   const CUgraphEdgeData *edgeData, size_t numDependencies)
{
	if (!graph_is(hGraph, TEMPLATE))
		return CUDA_ERROR_INVALID_VALUE;
	for (size_t i = 0; i < numDependencies; i++) {
		if (!node_is(from[i], TEMPLATE_NODE) || !node_is(to[i], TEMPLATE_NODE) ||
		    from[i]->graph != hGraph || to[i]->graph != hGraph)
			return CUDA_ERROR_INVALID_VALUE;
		graph_connect(hGraph,
			      (struct edge){ from[i], to[i],
					     edgeData ? edgeData[i] : (CUgraphEdgeData){ 0 } });
	}
	return CUDA_SUCCESS;
}
