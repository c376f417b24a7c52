/*
 * The twin that stands in for a graph during a recording. Under CUPTI it keeps the program's own
 * executable out of CUPTI's sight. Otherwise it has an event before and after each timed kernel.
 */
#pragma once

#include "agent/hooks/graph.h"
#include "agent/hooks/laps.h"

/* Initialise a timing to zero. The thread that owns the graph owns its timing too. */
struct timing {
	CUgraphExec twin; /* also NULL if the build failed */
	bool is_built, is_unread;
	struct identity home; /* only the context fields are set */
	uint64_t version;     /* graph.version when the twin was built */
	struct laps laps;
};

/*
 * Returns why CUPTI must stop before this graph is launched, or NULL. Call this before
 * graph_prepare(), while CUPTI is recording.
 */
const char *timing_obstacle(const struct timing *timing, const struct graph *graph);

/* Counts the launch, and returns the twin to launch, or NULL. Call this after graph_prepare(). */
CUgraphExec timing_prepare(struct timing *timing, struct graph *graph, CUstream stream);

/*
 * Reads the times of the twin's last launch, waiting until `until_ms` at most, and frees the twin.
 */
void timing_drop(struct timing *timing, double until_ms);
