/*
 * Reads an executable graph, which no driver call can do. wire/layout.h names its parts. The agent
 * links this code, so it reports a lack of memory and does not abort.
 */
#pragma once

#include "cuda/calls.h"
#include "wire/layout.h"

extern struct graph_layout graph_layout;

/* Call this once, before the functions below. */
CUresult executables_start(void);

static inline void *pointer_at(const void *object, uint32_t offset)
{
	return *(void *const *)((const char *)object + offset);
}

struct nodes {
	CUgraphNode *items;
	size_t count;
};

struct edges {
	CUgraphNode *from, *to;
	CUgraphEdgeData *data;
	size_t count;
};

void nodes_free(struct nodes *nodes);
void edges_free(struct edges *edges);

/*
 * List the nodes and edges of an executable or an inner graph. Call nodes_free() and edges_free()
 * even after an error.
 */
CUresult nodes_list(const void *graph, struct nodes *ret);
CUresult edges_list(const struct nodes *nodes, struct edges *ret);

CUgraphNodeType node_type(CUgraphNode node);
bool body_is_disabled(CUgraphNode body);

/* Whether kernels may update this kernel node, in which case its body may be out of date. */
bool body_is_device_updatable(CUgraphNode body);

/* Returns the graph that the executable was instantiated from, or NULL once that is destroyed. */
static inline CUgraph executable_template(CUgraphExec executable)
{
	return pointer_at(executable, graph_layout.template);
}
