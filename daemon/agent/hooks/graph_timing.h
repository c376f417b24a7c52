/*
 * The twin that stands in for a graph during a recording. Under CUPTI it keeps the program's own
 * executable out of CUPTI's sight. Otherwise it has an event before and after each timed kernel.
 */
#pragma once

#include "agent/hooks/graph.h"
#include "agent/hooks/laps.h"

/* Starts as all zero. Whoever has the graph has this too. */
struct timing {
	CUgraphExec twin; /* NULL too where none could be built */
	bool is_built, is_unread;
	struct identity home; /* only its context */
	uint64_t version;     /* of the graph, when it was built */
	struct laps laps;
};

/* Before graph_prepare(), under CUPTI: NULL, or why CUPTI must go before this graph is launched. */
const char *timing_obstacle(const struct timing *timing, const struct graph *graph);

/* After graph_prepare(): the twin to launch, or NULL. It counts the launch. */
CUgraphExec timing_prepare(struct timing *timing, struct graph *graph, CUstream stream);

/* Reads its last launch, for which it waits until then. */
void timing_drop(struct timing *timing, double until_ms);
