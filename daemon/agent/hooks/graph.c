#include "agent/hooks/graph.h"

#include "agent/hooks/arrivals.h"
#include "agent/hooks/graph_nodes.h"
#include "agent/hooks/pause.h"

/* No twin is built when less GPU memory than this is free. */
enum { PROGRAMS_RESERVE = 64 << 20 };

#define FOR_USES(each, in)                                                                         \
	for (struct use * (each) = (in)->uses; (each) < (in)->uses + (in)->use_count; (each)++)

static CUfunction handle_of(CUgraphNode body)
{
	return pointer_at(body, graph_layout.function);
}

static int compare_pointers(const void *one, const void *other)
{
	return ((uintptr_t)one > (uintptr_t)other) - ((uintptr_t)one < (uintptr_t)other);
}

static int compare_bodies(const void *one, const void *other)
{
	return compare_pointers(handle_of(*(const CUgraphNode *)one),
				handle_of(*(const CUgraphNode *)other));
}

static int compare_use(const void *handle, const void *use)
{
	return compare_pointers(handle, ((const struct use *)use)->handle);
}

/* Returns the graph's nodes that launch the function, or NULL if there are none. */
static struct use *graph_use_of(const struct graph *graph, CUfunction handle)
{
	return graph->use_count ? bsearch(handle, graph->uses, graph->use_count,
					  sizeof *graph->uses, compare_use)
				: NULL;
}

static void drop_twin(struct graph *graph, CUgraphExec *twin)
{
	if (*twin)
		cuda.cuGraphExecDestroy(*twin);
	if (graph->launched == *twin)
		graph->launched = NULL;
	*twin = NULL;
}

static void let_go(struct graph *graph)
{
	edits_undo(&graph->edits, graph->executable);
	drop_twin(graph, &graph->twin);
	FOR_USES (use, graph) {
		rule_release(use->rule);
		use->rule = NULL;
	}
	graph->is_ready = false;
}

static bool list_uses(const struct nodes *bodies, struct use **ret, size_t *count)
{
	size_t distinct = 1;
	for (size_t i = 1; i < bodies->count; i++)
		distinct += handle_of(bodies->items[i]) != handle_of(bodies->items[i - 1]);
	struct use *uses = *ret = calloc(distinct, sizeof *uses);
	for (CUgraphNode *body = bodies->items; uses && body < bodies->items + bodies->count;
	     body++) {
		if (!*count || uses[*count - 1].handle != handle_of(*body))
			uses[(*count)++] = (struct use){ handle_of(*body), body };
		uses[*count - 1].count++;
		uses[*count - 1].enabled += !body_is_disabled(*body);
	}
	return uses;
}

/*
 * Lists the kernel nodes by function. If the functions are unchanged, the twin is kept, to be
 * updated.
 */
static bool list(struct graph *graph)
{
	CLEANUP(nodes_free) struct nodes bodies = { 0 };
	struct use *uses;
	size_t kernels = 0, count = 0;
	if (nodes_list(graph->executable, &bodies))
		return false;
	for (size_t i = 0; i < bodies.count; i++)
		if (node_type(bodies.items[i]) == CU_GRAPH_NODE_TYPE_KERNEL)
			bodies.items[kernels++] = bodies.items[i];
	if ((bodies.count = kernels))
		qsort(bodies.items, kernels, sizeof(CUgraphNode), compare_bodies);
	if (!list_uses(&bodies, &uses, &count))
		return false;
	bool is_same = count == graph->use_count;
	for (size_t i = 0; is_same && i < count; i++)
		is_same = uses[i].handle == graph->uses[i].handle;
	if (!is_same)
		let_go(graph);
	for (size_t i = 0; is_same && i < count; i++) {
		uses[i].function = graph->uses[i].function;
		uses[i].rule = graph->uses[i].rule;
	}
	free(graph->uses);
	nodes_free(&graph->bodies);
	graph->bodies = bodies;
	graph->uses = uses;
	graph->use_count = count;
	graph->is_resolved = false;
	bodies.items = NULL;
	return graph->is_listed = true;
}

/*
 * Whether the nodes can be updated in place. An update cannot change a node's cluster dimensions.
 */
static bool can_update(const struct graph *graph, const struct use *use, const struct rule *rule)
{
	bool can = !graph->loses_template && executable_template(graph->executable) &&
		   !rule_sets_cluster(rule);
	for (size_t i = 0; can && i < use->count; i++)
		can = pointer_at(use->bodies[i], graph_layout.origin) &&
		      !body_is_device_updatable(use->bodies[i]);
	return can;
}

#define BY_KERNELS "it may be in a graph that kernels launch, whose nodes the driver hides"
#define NEITHER "it is in a graph that cannot be updated, and cannot be rebuilt for its"

static void try_rule(const struct graph *graph, const struct use *use, struct rule *rule)
{
	const char *obstacle =
		can_update(graph, use, rule) ? NULL : twin_obstacle(graph->executable);
	if (obstacle)
		reason_set(&rule->obstacle, NEITHER, obstacle);
	for (size_t i = 0; i < use->count; i++) {
		struct node_launch old;
		struct reshaped new;
		if (body_is_disabled(use->bodies[i]) ||
		    !node_read(rule->function, use->bodies[i], &old))
			continue;
		const char *misfit = rule_fit(rule, &old.values, old.is_cooperative, &new);
		if (misfit)
			rule->misfit = misfit;
	}
}

static bool holds_the_rules(const struct graph *graph)
{
	FOR_USES (use, graph)
		if (use->function && use->function->rule != use->rule)
			return false;
	return true;
}

static void meet_rules(struct graph *graph)
{
	graph->keeps_order = false;
	for (struct rule *rule = rules_first(); rule; rule = rule->next) {
		CUfunction subject = rule->subject;
		const struct use *use = subject ? graph_use_of(graph, subject) : NULL;
		graph->keeps_order |= use != NULL;
		if (!use || !rule_hold_for_trial(rule, subject))
			continue;
		/* Undo updates in place, so that the nodes show the program's own launches. */
		edits_undo(&graph->edits, graph->executable);
		graph->is_ready &= graph->twin != NULL;
		try_rule(graph, use, rule);
		rule_release(rule);
	}
}

static void object_to_trials(void)
{
	for (struct rule *rule = rules_first(); rule; rule = rule->next) {
		if (!rule_hold_for_trial(rule, rule->subject))
			continue;
		reason_set(&rule->obstacle, BY_KERNELS, NULL);
		rule_release(rule);
	}
}

void graph_settle(struct graph *graph)
{
	uint64_t generation = rules_generation;
	if (graph->is_listed && graph->generation == generation)
		return;
	if (graph->is_hidden) {
		object_to_trials();
	} else if (graph->is_listed || list(graph)) {
		if (!holds_the_rules(graph))
			let_go(graph);
		meet_rules(graph);
	}
	graph->generation = generation;
}

struct rebuilding {
	struct twin_editor editor;
	struct graph *graph;
	struct reshaped storage;
};

/* Applies the use's rule to a node. Returns false if the node stays as it is. */
static bool redirect_node(struct use *use, struct node_launch *old, struct reshaped *storage,
			  struct twin_kernel *ret)
{
	const char *misfit = node_read(use->function, ret->body, old)
				     ? node_redirect(use->rule, old, storage, ret)
				     : "its arguments are in an unknown form";
	if (misfit && !body_is_disabled(ret->body)) {
		use->missed++;
		use->clause = misfit;
	}
	return !misfit;
}

static void edit_twin(struct twin_editor *editor, struct twin_kernel *kernel)
{
	struct rebuilding *rebuilding = (struct rebuilding *)editor;
	struct use *use = graph_use_of(rebuilding->graph, handle_of(kernel->body));
	struct node_launch old;
	if (use && use->rule)
		redirect_node(use, &old, &rebuilding->storage, kernel);
}

/* A node that has been updated in place has its rule's kernel already. */
static const struct use *use_behind(const struct graph *graph, CUfunction handle)
{
	const struct use *use = graph_use_of(graph, handle);
	for (size_t i = 0; !use && i < graph->use_count; i++)
		if (graph->uses[i].rule && graph->uses[i].rule->kernel == handle)
			use = &graph->uses[i];
	return use;
}

const struct use *graph_redirect_node(const struct graph *graph, struct twin_kernel *kernel,
				      struct reshaped *storage)
{
	const struct use *use = use_behind(graph, handle_of(kernel->body));
	struct node_launch old;
	if (!use || !use->function)
		return NULL;
	if (use->rule && use->handle == handle_of(kernel->body) && use->missed < use->enabled &&
	    node_read(use->function, kernel->body, &old))
		node_redirect(use->rule, &old, storage, kernel);
	return use;
}

static bool has_memory_to_spare(void)
{
	size_t available = SIZE_MAX, total;
	return cuda.cuMemGetInfo_v2(&available, &total) || available >= PROGRAMS_RESERVE;
}

CUresult graph_build_twin(struct graph *graph, struct twin_editor *editor, CUgraphExec *twin)
{
	CUgraphExecUpdateResultInfo outcome;
	cuuint64_t flags = 0;
	CUgraph template;
	if (!*twin && !has_memory_to_spare())
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (!graph->has_paused)
		pause_schedule_from_hook();
	graph->has_paused = true;
	CUDA_CHECK(cuda.cuGraphExecGetFlags(graph->executable, &flags));
	CUDA_CHECK(twin_build(graph->executable, editor, &template));
	if (*twin && cuda.cuGraphExecUpdate_v2(*twin, template, &outcome))
		drop_twin(graph, twin);
	CUresult result = *twin ? CUDA_SUCCESS
				: cuda.cuGraphInstantiateWithFlags(
					  twin, template,
					  flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
	cuda.cuGraphDestroy(template);
	if (result)
		*twin = NULL;
	return result;
}

static CUresult update(struct graph *graph)
{
	FOR_USES (use, graph) {
		if (use->rule && !can_update(graph, use, use->rule))
			return CUDA_ERROR_NOT_SUPPORTED;
		for (size_t i = 0; use->rule && i < use->count; i++) {
			struct twin_kernel new = { use->bodies[i] };
			struct node_launch old;
			struct reshaped storage;
			if (redirect_node(use, &old, &storage, &new))
				CUDA_CHECK(edit_make(&graph->edits, graph->executable, use->rule,
						     &old, &new));
		}
	}
	return CUDA_SUCCESS;
}

static void set_missed(struct graph *graph, const char *clause, const char *detail)
{
	FOR_USES (use, graph) {
		use->missed = clause ? use->enabled : 0;
		use->clause = clause;
		use->detail = detail;
	}
}

static bool try_update(struct graph *graph)
{
	set_missed(graph, NULL, NULL);
	if (!update(graph))
		return true;
	edits_undo(&graph->edits, graph->executable);
	return false;
}

/*
 * A node whose function was updated in place runs 0.1 µs slower, so a twin is preferred. But a twin
 * must be rebuilt after each update by the program, so such graphs try the update first.
 */
static void follow_rules(struct graph *graph)
{
	if (graph->is_updated && try_update(graph)) {
		drop_twin(graph, &graph->twin);
		return;
	}
	set_missed(graph, NULL, NULL);
	const char *obstacle = twin_obstacle(graph->executable);
	struct rebuilding rebuilding = { { edit_twin }, graph };
	CUresult result =
		obstacle ? CUDA_SUCCESS : graph_build_twin(graph, &rebuilding.editor, &graph->twin);
	if (!obstacle && !result)
		return;
	drop_twin(graph, &graph->twin);
	if (graph->is_updated || !try_update(graph))
		set_missed(graph, obstacle ? NEITHER : "the driver refused to rebuild its graph",
			   obstacle ? obstacle : result_name(result));
}

static void make_ready(struct graph *graph)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	struct rule *any = NULL;
	FOR_USES (use, graph) {
		if (use->function && !use->rule)
			use->rule = rule_hold(use->function);
		if (use->rule)
			rule_carry_attributes(any = use->rule);
	}
	graph->is_ready = true;
	graph->version++;
	if (!any)
		return;
	CUcontext context = any->identity.context;
	bool is_pushed = !cuda.cuCtxPushCurrent_v2(context);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	follow_rules(graph);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	if (is_pushed)
		cuda.cuCtxPopCurrent_v2(&context);
}

static void take_sample(const struct use *use)
{
	struct node_launch launch;
	if (node_read(use->function, *use->bodies, &launch))
		function_keep_sample(use->function, &launch.values, launch.is_cooperative);
}

static void meet_functions(struct graph *graph)
{
	FOR_USES (use, graph) {
		if (!graph->is_resolved)
			use->function = function_find(use->handle, NULL);
		if (!use->function || !use->function->wants_sample)
			continue;
		if (graph->edits && use->rule) {
			edits_undo(&graph->edits, graph->executable);
			graph->is_ready = false;
		}
		take_sample(use);
	}
	if (!graph->is_resolved && !holds_the_rules(graph))
		let_go(graph);
	graph->is_resolved = true;
}

struct function *graph_prepare(struct graph *graph)
{
	uint64_t list = signals.awaited_list;
	graph_settle(graph);
	if (!graph->is_listed)
		return NULL;
	meet_functions(graph);
	for (size_t i = 0; list && i < graph->use_count; i++)
		if (graph->uses[i].function && graph->uses[i].function->admitted != list)
			return graph->uses[i].function;
	/* Repeat until the rules are stable, so that all nodes of the graph change at once. */
	while (!graph->is_ready || graph->generation != rules_generation) {
		graph_settle(graph);
		if (!graph->is_ready)
			make_ready(graph);
	}
	return NULL;
}

static void mark_launch(struct graph *graph, CUstream stream)
{
	CUcontext context;
	if (!graph->last_launch && !cuda.cuStreamGetCtx(stream, &context) &&
	    !cuda.cuCtxPushCurrent_v2(context)) {
		if (cuda.cuEventCreate(&graph->last_launch, CU_EVENT_DISABLE_TIMING))
			graph->last_launch = NULL;
		cuda.cuCtxPopCurrent_v2(&context);
	}
	if (graph->last_launch)
		cuda.cuEventRecord(graph->last_launch, stream);
}

static void miss_every_rule(void)
{
	for (struct function *function = functions_first(); function; function = function->next) {
		struct rule *rule = rule_hold(function);
		if (!rule)
			continue;
		reason_set(&rule->miss, BY_KERNELS, NULL);
		rule->missed++;
		rule_release(rule);
	}
}

static void count_launch(const struct graph *graph)
{
	FOR_USES (use, graph) {
		if (use->function)
			function_count(use->function, (int)use->enabled);
		if (!use->rule)
			continue;
		use->rule->launches += use->enabled - use->missed;
		if (use->missed)
			reason_set(&use->rule->miss, use->clause, use->detail);
		use->rule->missed += use->missed;
	}
}

static CUresult launch_in_turn(struct graph *graph, CUgraphExec executable, CUstream stream,
			       graph_launcher *launch)
{
	if (graph->last_launch && executable != graph->launched)
		cuda.cuStreamWaitEvent(stream, graph->last_launch, 0);
	CUDA_CHECK(launch(executable, stream));
	/* A stand-in's address may be reused for another executable, so it is not remembered. */
	graph->launched =
		executable == graph->executable || executable == graph->twin ? executable : NULL;
	if (graph->keeps_order)
		mark_launch(graph, stream);
	return CUDA_SUCCESS;
}

static CUresult launch_and_count(struct graph *graph, CUgraphExec stand_in, CUstream stream,
				 graph_launcher *launch)
{
	if (stand_in) {
		CUDA_CHECK(launch_in_turn(graph, stand_in, stream, launch));
		count_launch(graph);
		return CUDA_SUCCESS;
	}
	bool has_twin = graph->twin && graph->is_ready;
	CUresult refusal = has_twin ? launch_in_turn(graph, graph->twin, stream, launch) : 0;
	if (refusal || !has_twin)
		CUDA_CHECK(launch_in_turn(graph, graph->executable, stream, launch));
	if (refusal) {
		drop_twin(graph, &graph->twin);
		set_missed(graph, "the driver refused to launch its rebuilt graph",
			   result_name(refusal));
	}
	if (graph->is_hidden)
		miss_every_rule();
	if (!graph->is_ready)
		set_missed(graph, "the nodes of its graph could not be listed", NULL);
	count_launch(graph);
	return CUDA_SUCCESS;
}

/*
 * The pause lasts through the launch: a twin's first launch uploads it, and other threads' launches
 * would starve the upload too.
 */
CUresult graph_launch(struct graph *graph, CUgraphExec stand_in, CUstream stream,
		      graph_launcher *launch)
{
	CUresult result = launch_and_count(graph, stand_in, stream, launch);
	if (graph->has_paused)
		pause_cancel();
	graph->has_paused = false;
	return result;
}

void graph_hand_back(struct graph *graph)
{
	edits_undo(&graph->edits, graph->executable);
	graph->is_listed = graph->is_ready = false;
}

void graph_forget(struct graph *graph, bool is_alive)
{
	edits_undo(&graph->edits, NULL);
	if (!is_alive)
		graph->twin = NULL;
	if (is_alive && graph->last_launch)
		cuda.cuEventDestroy_v2(graph->last_launch);
	let_go(graph);
	free(graph->uses);
	nodes_free(&graph->bodies);
	graph->uses = NULL;
	graph->bodies = (struct nodes){ 0 };
	graph->use_count = 0;
	graph->last_launch = NULL;
	graph->executable = graph->launched = NULL;
	graph->is_listed = graph->keeps_order = graph->loses_template = graph->is_updated = false;
	graph->generation = UINT64_MAX;
}
