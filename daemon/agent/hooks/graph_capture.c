#include "agent/hooks/graph_capture.h"

#include "agent/hooks/capture.h"
#include "agent/hooks/graph_nodes.h"

struct building {
	struct twin_editor editor;
	struct graph *graph;
	CUgraphNode body;
	struct reshaped storage;
};

static void edit(struct twin_editor *editor, struct twin_kernel *kernel)
{
	struct building *building = (struct building *)editor;
	size_t count = capturing.report->region_count;
	graph_redirect_node(building->graph, kernel, &building->storage);
	if (kernel->body != building->body)
		return;
	kernel->copies[0] = capturing.copies;
	kernel->copies[1] = capturing.copies + count;
	kernel->copy_count = count;
}

static bool is_wanted(const struct use *use, CUgraphNode body, struct node_launch *ret)
{
	return !body_is_disabled(body) && node_read(use->function, body, ret) &&
	       capture_wants(&ret->values);
}

/* Picks among the nodes that meet the condition, by the requested index modulo their number. */
static CUgraphNode choose_node(const struct use *use, struct node_launch *ret)
{
	size_t count = 0;
	for (size_t i = 0; i < use->count; i++)
		count += is_wanted(use, use->bodies[i], ret);
	for (size_t i = 0, skipped = 0; count && i < use->count; i++)
		if (is_wanted(use, use->bodies[i], ret) &&
		    skipped++ == capturing.order->node % count)
			return use->bodies[i];
	return NULL;
}

static struct launch_facts facts_of_node(const struct use *use, CUgraphNode body,
					 const struct node_launch *launch)
{
	static const CUlaunchAttributeID ids[] = {
		CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
		CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
	};
	struct launch_facts facts = facts_of(use->function, &launch->values);
	facts.is_cooperative = launch->is_cooperative;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		CUlaunchAttributeValue value = node_attribute(body, ids[i]);
		facts_take_attribute(&facts, ids[i], &value);
	}
	return facts;
}

/* Returns the node to capture, or NULL to leave the capture to a later launch. */
static CUgraphNode find_node(struct graph *graph, const struct use *use, struct node_launch *ret)
{
	const char *obstacle = twin_obstacle(graph->executable);
	if (obstacle) {
		reason_set(&capturing.obstacle, "it is in a graph that cannot be rebuilt for its",
			   obstacle);
		return NULL;
	}
	/* The twin can be ordered only after a launch that has recorded an event. */
	if (!graph->keeps_order) {
		graph->keeps_order = true;
		return NULL;
	}
	/* Undo updates in place, so that the nodes show the program's own launches. */
	if (graph->edits) {
		edits_undo(&graph->edits, graph->executable);
		graph->is_ready = false;
	}
	return choose_node(use, ret);
}

static const struct use *find_use(const struct graph *graph)
{
	for (const struct use *use = graph->uses; use < graph->uses + graph->use_count; use++)
		if (use->function && use->function->wants_capture)
			return use;
	return NULL;
}

bool graph_launch_capturing(struct graph *graph, CUstream stream, graph_launcher *launch)
{
	const struct use *use =
		capturing.state == CAPTURE_ARMED && graph->is_ready ? find_use(graph) : NULL;
	struct building building = { { edit }, graph };
	struct node_launch node;
	CUgraphExec twin = NULL;
	if (!use || !capture_claim(use->function))
		return false;
	if (!(building.body = find_node(graph, use, &node))) {
		capture_pass();
		return false;
	}
	struct launch_facts facts = facts_of_node(use, building.body, &node);
	if (!capture_begin(&node.values, &facts, use->rule))
		return false;
	CUresult result = graph_build_twin(graph, &building.editor, &twin);
	if (!result)
		result = graph_launch(graph, twin, stream, launch);
	capture_end(stream, result);
	/* The driver frees the twin once its launch has ended. */
	if (twin)
		cuda.cuGraphExecDestroy(twin);
	return !result;
}
