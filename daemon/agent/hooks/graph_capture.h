/* Captures a graph node. For one launch, a twin with copies around that node replaces the graph. */
#pragma once

#include "agent/hooks/graph.h"

/*
 * Call this after graph_prepare(). Returns true if it has launched the graph. Otherwise the graph
 * may have to be prepared again.
 */
bool graph_launch_capturing(struct graph *graph, CUstream stream, graph_launcher *launch);
