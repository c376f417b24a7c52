/* Capturing a node of a graph: for one launch, a twin with copies around that node stands in. */
#pragma once

#include "agent/hooks/graph.h"

/*
 * After graph_prepare(). True if it has launched the graph. Otherwise the graph may have to be
 * prepared again.
 */
bool graph_launch_capturing(struct graph *graph, CUstream stream, graph_launcher *launch);
