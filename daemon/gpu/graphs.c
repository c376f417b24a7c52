/* Learns and verifies the layout of executable graphs. */
#include <unistd.h>

#include "cuda/twin.h"
#include "gpu/learn.h"
#include "gpu/samples.h"
#include "wire/helper.h"

#define HANDLE(object) ((uint64_t)(uintptr_t)(object))

enum { GRAPH_SPAN = 0x400, NODE_SPAN = 0x600, WORD = sizeof(uint64_t), FILLER = 0x0f1f2f3f };
enum { LAUNCHES = 3 };

/* Each node but the child graph's writes one word, in this order. The first three can be disabled.
 */
enum { BY_KERNEL, BY_COPY, BY_MEMSET, BY_CHILD, NODE_COUNT, SWITCHABLE_NODE_TYPES = BY_CHILD };

struct specimen {
	CUcontext context;
	CUfunction kernel;
	CUdeviceptr memory; /* a word for each node, then the source word of the copy */
	CUgraph template, child;
	CUgraphNode nodes[NODE_COUNT];
	CUgraphExec executable;
};

static CUdeviceptr word_of(const struct specimen *specimen, size_t index)
{
	return specimen->memory + index * sizeof(uint32_t);
}

static CUDA_KERNEL_NODE_PARAMS_v2 launch_of(const struct specimen *specimen, void **arguments)
{
	return (CUDA_KERNEL_NODE_PARAMS_v2){ specimen->kernel, 1, 1, 1, 32, 1, 1, 0, arguments };
}

static struct error *add_kernel(const struct specimen *specimen, CUgraph graph, size_t word,
				CUgraphNode *ret)
{
	CUDA_KERNEL_NODE_PARAMS_v2 launch =
		launch_of(specimen, (void *[]){ &(CUdeviceptr){ word_of(specimen, word) } });
	CUDA_TRY(cuGraphAddKernelNode_v2, ret, graph, NULL, 0, &launch);
	return NULL;
}

static struct error *specimen_make(CUfunction kernel, struct specimen *ret)
{
	CUgraph child;
	CUgraphNode *nodes = ret->nodes;
	*ret = (struct specimen){ .kernel = kernel };
	CUDA_TRY(cuCtxGetCurrent, &ret->context);
	CUDA_TRY(cuMemAlloc_v2, &ret->memory, (NODE_COUNT + 1) * sizeof(uint32_t));
	CUDA_MEMCPY3D copy = { .srcMemoryType = CU_MEMORYTYPE_DEVICE,
			       .srcDevice = word_of(ret, NODE_COUNT),
			       .dstMemoryType = CU_MEMORYTYPE_DEVICE,
			       .dstDevice = word_of(ret, BY_COPY),
			       .WidthInBytes = sizeof(uint32_t),
			       .Height = 1,
			       .Depth = 1 };
	CUDA_MEMSET_NODE_PARAMS set = { word_of(ret, BY_MEMSET), 0, HELPER_SAMPLE_VALUE,
					sizeof(uint32_t),	 1, 1 };
	CUDA_TRY(cuGraphCreate, &child, 0);
	TRY(add_kernel(ret, child, BY_CHILD, &nodes[BY_CHILD]));
	CUDA_TRY(cuGraphCreate, &ret->template, 0);
	TRY(add_kernel(ret, ret->template, BY_KERNEL, &nodes[BY_KERNEL]));
	CUDA_TRY(cuGraphAddMemcpyNode, &nodes[BY_COPY], ret->template, &nodes[BY_KERNEL], 1, &copy,
		 ret->context);
	CUDA_TRY(cuGraphAddMemsetNode, &nodes[BY_MEMSET], ret->template, &nodes[BY_COPY], 1, &set,
		 ret->context);
	CUDA_TRY(cuGraphAddChildGraphNode, &nodes[BY_CHILD], ret->template, &nodes[BY_MEMSET], 1,
		 child);
	CUDA_TRY(cuGraphChildGraphNodeGetGraph, nodes[BY_CHILD], &ret->child);
	CUDA_TRY(cuGraphInstantiateWithFlags, &ret->executable, ret->template, 0);
	return NULL;
}

static uint64_t word_at(uint64_t address)
{
	return walk_word(&(struct walk){ getpid() }, address);
}

static struct error *find(const void *object, uint32_t span, const void *value, uint32_t *ret)
{
	for (*ret = 0; *ret < span; *ret += WORD)
		if (word_at(HANDLE(object) + *ret) == HANDLE(value))
			return NULL;
	return layout_unknown("the parts of graphs");
}

/*
 * The inner graph points to its executable, at the offset where the executable points to its
 * template.
 */
static struct error *learn_inner(const struct specimen *specimen)
{
	uint64_t executable = HANDLE(specimen->executable);
	TRY(find(specimen->executable, GRAPH_SPAN, specimen->template, &graph_layout.template));
	for (uint32_t *at = &graph_layout.inner; (*at += WORD) < GRAPH_SPAN;)
		if (word_at(word_at(executable + *at) + graph_layout.template) == executable)
			return NULL;
	return layout_unknown("the nodes of graphs");
}

/* Finds one node of each type that can be disabled. The graph has one of each outside its child. */
static struct error *list_by_type(const void *graph, CUgraphNode ret[SWITCHABLE_NODE_TYPES])
{
	CLEANUP(nodes_free) struct nodes nodes = { 0 };
	TRY(cuda_error(nodes_list(graph, &nodes), "cuGraphGetNodes"));
	for (size_t i = 0; i < nodes.count; i++) {
		unsigned type = node_type(nodes.items[i]);
		if (type < SWITCHABLE_NODE_TYPES)
			ret[type] = nodes.items[i];
	}
	return nodes.count == NODE_COUNT ? NULL : layout_unknown("the nodes of graphs");
}

/* An inner node points to its body, at the offset where the body points to the template's node. */
static struct error *learn_body(const struct specimen *specimen, CUgraphNode inner)
{
	for (uint32_t *at = &graph_layout.body; (*at += WORD) < NODE_SPAN;) {
		CUgraphNode body = (CUgraphNode)word_at(HANDLE(inner) + *at);
		if (word_at(HANDLE(body) + *at) != HANDLE(specimen->nodes[BY_KERNEL]))
			continue;
		graph_layout.origin = *at;
		TRY(find(body, NODE_SPAN, specimen->kernel, &graph_layout.function));
		return find(specimen->nodes[BY_KERNEL], NODE_SPAN, specimen->context,
			    &graph_layout.context);
	}
	return layout_unknown("the nodes of graphs");
}

static struct error *learn_disabled(const struct specimen *specimen, CUgraphNode body)
{
	uint8_t seen[3][NODE_SPAN] = { 0 };
	for (size_t step = 0; step < ARRAY_SIZE(seen); step++) {
		if (step)
			CUDA_TRY(cuGraphNodeSetEnabled, specimen->executable,
				 specimen->nodes[BY_MEMSET], step != 1);
		for (size_t at = 0; at < NODE_SPAN; at += WORD)
			memcpy(seen[step] + at, &(uint64_t){ word_at(HANDLE(body) + at) }, WORD);
	}
	for (uint32_t *at = &graph_layout.disabled; *at < NODE_SPAN; ++*at)
		if (!seen[0][*at] && seen[1][*at] == 1 && !seen[2][*at])
			return NULL;
	return layout_unknown("the disabled nodes of graphs");
}

static struct error *learn(CUfunction kernel)
{
	struct specimen specimen;
	CUgraphNode inner[SWITCHABLE_NODE_TYPES] = { 0 };
	TRY(specimen_make(kernel, &specimen));
	TRY(learn_inner(&specimen));
	TRY(list_by_type(pointer_at(specimen.executable, graph_layout.inner), inner));
	if (!inner[BY_KERNEL] || !inner[BY_COPY] || !inner[BY_MEMSET])
		return layout_unknown("the nodes of graphs");
	TRY(learn_body(&specimen, inner[BY_KERNEL]));
	TRY(find(specimen.nodes[BY_CHILD], NODE_SPAN, specimen.child, &graph_layout.child));
	return learn_disabled(&specimen, pointer_at(inner[BY_MEMSET], graph_layout.body));
}

static struct error *run(const struct specimen *specimen, CUgraphExec executable,
			 uint32_t ret[NODE_COUNT])
{
	CUDA_TRY(cuMemsetD32Async, specimen->memory, FILLER, NODE_COUNT, NULL);
	CUDA_TRY(cuMemsetD32Async, word_of(specimen, NODE_COUNT), HELPER_SAMPLE_VALUE, 1, NULL);
	CUDA_TRY(cuGraphLaunch, executable, NULL);
	CUDA_TRY(cuStreamSynchronize, NULL);
	CUDA_TRY(cuMemcpyDtoH_v2, ret, specimen->memory, NODE_COUNT * sizeof *ret);
	return NULL;
}

/*
 * `expected` has a bit for each word that a launch must write. On a busy GPU, driver 580 has ended
 * a launch without the copy that precedes a disabled memset, so this retries. A wrong layout fails
 * every time.
 */
static struct error *prove_launch(const struct specimen *specimen, CUgraphExec executable,
				  unsigned expected)
{
	uint32_t words[NODE_COUNT], right[NODE_COUNT];
	for (size_t i = 0; i < NODE_COUNT; i++)
		right[i] = expected >> i & 1 ? HELPER_SAMPLE_VALUE : FILLER;
	for (int attempt = 0; attempt < LAUNCHES; attempt++) {
		TRY(run(specimen, executable, words));
		if (!memcmp(words, right, sizeof words))
			return NULL;
	}
	return layout_unknown("the parameters of nodes");
}

static void keep_kernel(struct twin_editor *editor, struct twin_kernel *kernel)
{
	(void)editor;
	(void)kernel;
}

/*
 * Each kernel's body must lead to a template node by which it can be updated. After the update,
 * both kernels write the same word.
 */
static struct error *prove_update(const struct specimen *specimen)
{
	CLEANUP(nodes_free) struct nodes bodies = { 0 };
	CUDA_KERNEL_NODE_PARAMS_v2 launch =
		launch_of(specimen, (void *[]){ &(CUdeviceptr){ word_of(specimen, BY_CHILD) } });
	size_t updated = 0;
	TRY(cuda_error(nodes_list(specimen->executable, &bodies), "cuGraphGetNodes"));
	for (CUgraphNode *body = bodies.items; body < bodies.items + bodies.count; body++)
		updated += node_type(*body) == CU_GRAPH_NODE_TYPE_KERNEL &&
			   pointer_at(*body, graph_layout.function) == specimen->kernel &&
			   !cuda.cuGraphExecKernelNodeSetParams_v2(
				   specimen->executable, pointer_at(*body, graph_layout.origin),
				   &launch);
	return updated == 2 ? NULL : layout_unknown("the nodes of graphs");
}

static bool has_origin(CUgraphExec executable)
{
	CLEANUP(nodes_free) struct nodes bodies = { 0 };
	bool any = nodes_list(executable, &bodies);
	for (size_t i = 0; i < bodies.count; i++)
		any |= pointer_at(bodies.items[i], graph_layout.origin) != NULL;
	return any;
}

/* A twin must show the update and the disabled node, after the template has gone. */
static struct error *prove(CUfunction kernel, size_t disabled)
{
	struct specimen specimen;
	CUgraph template;
	CUgraphExec twin;
	unsigned expected = ((1U << NODE_COUNT) - 1) & ~(1U << BY_KERNEL);
	TRY(specimen_make(kernel, &specimen));
	if (disabled != BY_KERNEL)
		TRY(prove_update(&specimen));
	CUDA_TRY(cuGraphNodeSetEnabled, specimen.executable, specimen.nodes[disabled], false);
	TRY(prove_launch(&specimen, specimen.executable, expected &= ~(1U << disabled)));
	CUDA_TRY(cuGraphDestroy, specimen.template);
	if (executable_template(specimen.executable) || has_origin(specimen.executable) ||
	    twin_obstacle(specimen.executable))
		return layout_unknown("the templates of graphs");
	TRY(cuda_error(
		twin_build(specimen.executable, &(struct twin_editor){ keep_kernel }, &template),
		"rebuilding a graph"));
	CUDA_TRY(cuGraphInstantiateWithFlags, &twin, template, 0);
	return prove_launch(&specimen, twin, expected);
}

struct error *layout_learn_graphs(struct graph_layout *ret)
{
	static struct sample sample;
	CUfunction kernel;
	TRY(cuda_error(executables_start(), "cuGraphCreate"));
	TRY(sample_load(1, false, &sample));
	TRY(sample_kernel(&sample, &kernel));
	TRY(learn(kernel));
	for (size_t type = 0; type < SWITCHABLE_NODE_TYPES; type++)
		TRY(prove(kernel, type));
	*ret = graph_layout;
	return NULL;
}
