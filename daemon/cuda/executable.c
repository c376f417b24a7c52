#include "cuda/executable.h"

#include <sys/uio.h>
#include <unistd.h>

enum { PAGE = 4096 };

struct graph_layout graph_layout;

/* The driver lists only a template's nodes. It takes a copy of any graph that starts like one. */
struct view {
	uint64_t words[128];
};

static uint64_t template_start;

CUresult executables_start(void)
{
	CUgraph graph;
	CUDA_CHECK(cuda.cuGraphCreate(&graph, 0));
	memcpy(&template_start, graph, sizeof template_start);
	return cuda.cuGraphDestroy(graph);
}

/* The graph is shorter than a view, and may lie at the end of the heap. */
static CUgraph view_of(const void *graph, struct view *view)
{
	size_t first = MIN(sizeof *view, PAGE - (uintptr_t)graph % PAGE);
	struct iovec own = { (char *)view + first, sizeof *view - first };
	struct iovec rest = { (char *)graph + first, own.iov_len };
	memset(view, 0, sizeof *view);
	process_vm_readv(getpid(), (struct iovec[]){ { view, first }, own }, 2,
			 (struct iovec[]){ { (void *)graph, first }, rest }, 2, 0);
	*view->words = template_start;
	return (CUgraph)view;
}

void nodes_free(struct nodes *nodes)
{
	free(nodes->items);
}

void edges_free(struct edges *edges)
{
	free(edges->from);
	free(edges->to);
	free(edges->data);
}

CUresult nodes_list(const void *graph, struct nodes *ret)
{
	struct view view;
	size_t count = 0;
	CUgraph visible = view_of(graph, &view);
	CUDA_CHECK(cuda.cuGraphGetNodes(visible, NULL, &count));
	if (!count)
		return CUDA_SUCCESS;
	if (!(ret->items = calloc(count, sizeof(CUgraphNode))))
		return CUDA_ERROR_OUT_OF_MEMORY;
	CUDA_CHECK(cuda.cuGraphGetNodes(visible, ret->items, &count));
	ret->count = count;
	return CUDA_SUCCESS;
}

CUresult edges_list(const void *graph, struct edges *ret)
{
	struct view view;
	size_t count = 0;
	CUgraph visible = view_of(graph, &view);
	CUDA_CHECK(cuda.cuGraphGetEdges_v2(visible, NULL, NULL, NULL, &count));
	if (!count)
		return CUDA_SUCCESS;
	ret->from = calloc(count, sizeof(CUgraphNode));
	ret->to = calloc(count, sizeof(CUgraphNode));
	ret->data = calloc(count, sizeof *ret->data);
	if (!ret->from || !ret->to || !ret->data)
		return CUDA_ERROR_OUT_OF_MEMORY;
	CUDA_CHECK(cuda.cuGraphGetEdges_v2(visible, ret->from, ret->to, ret->data, &count));
	ret->count = count;
	return CUDA_SUCCESS;
}

CUgraphNodeType node_type(CUgraphNode node)
{
	CUgraphNodeType type;
	return cuda.cuGraphNodeGetType(node, &type) ? (CUgraphNodeType)-1 : type;
}

bool body_is_disabled(CUgraphNode body)
{
	unsigned type = node_type(body);
	return type < SWITCHABLE_NODE_TYPES && ((const uint8_t *)body)[graph_layout.disabled[type]];
}

bool body_is_device_updatable(CUgraphNode body)
{
	CUkernelNodeAttrValue value = { 0 };
	return !cuda.cuGraphKernelNodeGetAttribute(
		       body, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &value) &&
	       value.deviceUpdatableKernelNode.deviceUpdatable;
}

static int compare_nodes(const void *one, const void *other)
{
	uintptr_t a = (uintptr_t) * (const CUgraphNode *)one,
		  b = (uintptr_t) * (const CUgraphNode *)other;
	return (a > b) - (a < b);
}

/* `origins` is sorted. No call lists a conditional node's graphs, so those count as having all. */
static size_t count_origins(CUgraph graph, const CUgraphNode *origins, size_t count)
{
	CLEANUP(nodes_free) struct nodes nodes = { 0 };
	size_t found = 0;
	nodes_list(graph, &nodes);
	for (size_t i = 0; i < nodes.count; i++) {
		CUgraphNodeType type = node_type(nodes.items[i]);
		CUgraph child;
		if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
			return count;
		if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
		    !cuda.cuGraphChildGraphNodeGetGraph(nodes.items[i], &child))
			found += count_origins(child, origins, count);
		else if (bsearch(&nodes.items[i], origins, count, sizeof(CUgraphNode),
				 compare_nodes))
			found++;
	}
	return found;
}

bool executable_has_origins(CUgraphExec executable, const CUgraphNode *bodies, size_t count)
{
	CUgraph template = executable_template(executable);
	autofree CUgraphNode *origins = template ? calloc(count + 1, sizeof(CUgraphNode)) : NULL;
	if (!origins)
		return false;
	for (size_t i = 0; i < count; i++)
		origins[i] = pointer_at(bodies[i], graph_layout.origin);
	qsort(origins, count, sizeof(CUgraphNode), compare_nodes);
	return count_origins(template, origins, count) >= count;
}
