#include "cuda/executable.h"

#include <sys/uio.h>
#include <unistd.h>

enum { PAGE = 4096 };

struct graph_layout graph_layout;

/*
 * The driver lists only a template's nodes. A view is a copy of any graph with a template's first
 * word, which the driver accepts as a template.
 */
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

/* cuGraphGetEdges would take quadratic time. */
CUresult edges_list(const struct nodes *nodes, struct edges *ret)
{
	size_t total = 0, count;
	for (size_t i = 0; i < nodes->count; i++, total += count)
		CUDA_CHECK(cuda.cuGraphNodeGetDependencies_v2(nodes->items[i], NULL, NULL, &count));
	ret->from = calloc(total + 1, sizeof(CUgraphNode));
	ret->to = calloc(total + 1, sizeof(CUgraphNode));
	ret->data = calloc(total + 1, sizeof *ret->data);
	if (!ret->from || !ret->to || !ret->data)
		return CUDA_ERROR_OUT_OF_MEMORY;
	for (size_t i = 0; i < nodes->count; i++) {
		CUgraphNode node = nodes->items[i];
		CUDA_CHECK(cuda.cuGraphNodeGetDependencies_v2(node, NULL, NULL, &count));
		if (count > total - ret->count)
			return CUDA_ERROR_INVALID_VALUE;
		if (count)
			CUDA_CHECK(cuda.cuGraphNodeGetDependencies_v2(
				node, ret->from + ret->count, ret->data + ret->count, &count));
		while (count--)
			ret->to[ret->count++] = node;
	}
	return CUDA_SUCCESS;
}

CUgraphNodeType node_type(CUgraphNode node)
{
	CUgraphNodeType type;
	return cuda.cuGraphNodeGetType(node, &type) ? (CUgraphNodeType)-1 : type;
}

bool body_is_disabled(CUgraphNode body)
{
	return ((const uint8_t *)body)[graph_layout.disabled];
}

bool body_is_device_updatable(CUgraphNode body)
{
	CUkernelNodeAttrValue value = { 0 };
	return !cuda.cuGraphKernelNodeGetAttribute(
		       body, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &value) &&
	       value.deviceUpdatableKernelNode.deviceUpdatable;
}
