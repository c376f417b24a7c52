#include "agent/hooks/graph_timing.h"

/*
 * A launch overwrites the previous launch's times, so it waits up to this long for that launch to
 * end.
 */
enum { READING_MS = 1000 };

struct building {
	struct twin_editor editor;
	struct graph *graph;
	struct laps *laps;
	CUstream stream;
	struct reshaped storage;
};

static bool has_rules(void)
{
	for (const struct rule *rule = rules_first(); rule; rule = rule->next)
		if (rule->subject)
			return true;
	return false;
}

const char *timing_obstacle(const struct timing *timing, const struct graph *graph)
{
	if (graph->is_hidden || (!timing->twin && twin_obstacle(graph->executable)))
		return "the program has a graph that cannot be rebuilt";
	bool is_behind = !graph->is_ready || graph->generation != rules_generation;
	return graph->edits || (is_behind && has_rules())
		       ? "a graph had to be updated for a redirect"
		       : NULL;
}

static void edit(struct twin_editor *editor, struct twin_kernel *kernel)
{
	struct building *building = (struct building *)editor;
	const CUDA_KERNEL_NODE_PARAMS_v2 *p = &kernel->parameters;
	const struct use *use = graph_redirect_node(building->graph, kernel, &building->storage);
	struct lap lap;
	if (!use)
		return;
	CUfunction handle = use->rule && p->func == use->rule->kernel ? p->func : use->handle;
	CUlaunchConfig config = { p->gridDimX,	p->gridDimY,  p->gridDimZ,	 p->blockDimX,
				  p->blockDimY, p->blockDimZ, p->sharedMemBytes, building->stream };
	if (lap_make(use->function, handle, &config, &lap) && laps_add(building->laps, &lap))
		memcpy(kernel->events, lap.events, sizeof kernel->events);
}

static void build(struct timing *timing, struct graph *graph, CUstream stream)
{
	struct building building = { { edit }, graph, &timing->laps, stream };
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	CUcontext context;
	timing->is_built = true;
	timing->version = graph->version;
	if (twin_obstacle(graph->executable) || cuda.cuStreamGetCtx(stream, &context) ||
	    cuda.cuCtxPushCurrent_v2(context))
		return;
	timing->home.context = context;
	cuda.cuCtxGetId(context, &timing->home.context_id);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	graph_build_twin(graph, &building.editor, &timing->twin);
	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	cuda.cuCtxPopCurrent_v2(&context);
}

static void read_laps(struct timing *timing, double until_ms)
{
	if (timing->is_unread)
		laps_read(&timing->laps, until_ms);
	timing->is_unread = false;
}

static uint64_t count_wanted(const struct graph *graph)
{
	uint64_t count = 0;
	for (const struct use *use = graph->uses; use < graph->uses + graph->use_count; use++)
		count += use->function && recording_wants(use->function) ? use->enabled : 0;
	return count;
}

CUgraphExec timing_prepare(struct timing *timing, struct graph *graph, CUstream stream)
{
	uint64_t wanted = graph->is_ready ? count_wanted(graph) : 0;
	bool is_by_events = recording_source() == SOURCE_EVENTS;
	recording.untimed += graph->is_hidden;
	if (is_by_events && (!wanted || recording.seen >= recording.order.most_launches))
		return NULL;
	/* The twin can be ordered only after a launch that has recorded an event. */
	if (is_by_events && !graph->keeps_order) {
		graph->keeps_order = true;
		return NULL;
	}
	if (timing->version != graph->version)
		timing_drop(timing, now_ms() + READING_MS);
	if (!timing->is_built && graph->is_ready)
		build(timing, graph, stream);
	read_laps(timing, now_ms() + READING_MS);
	timing->is_unread = timing->twin;
	if (timing->twin || is_by_events)
		recording.seen += wanted;
	if (!timing->twin && is_by_events)
		recording.untimed += wanted;
	return timing->twin;
}

void timing_drop(struct timing *timing, double until_ms)
{
	read_laps(timing, until_ms);
	if (timing->twin && context_is_alive(&timing->home))
		cuda.cuGraphExecDestroy(timing->twin);
	laps_free(&timing->laps);
	*timing = (struct timing){ 0 };
}
