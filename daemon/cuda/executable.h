/*
 * Reading an executable graph, which no call of the driver's does. wire/layout.h names its parts.
 * The agent has this code, so it reports a lack of memory and does not abort.
 */
#pragma once

#include "cuda/calls.h"
#include "wire/layout.h"

extern struct graph_layout graph_layout;

/* Once, before the calls below. */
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

/* Of an executable or an inner graph. The call that frees each is owed after an error too. */
CUresult nodes_list(const void *graph, struct nodes *ret);
CUresult edges_list(const struct nodes *nodes, struct edges *ret);

CUgraphNodeType node_type(CUgraphNode node);
bool body_is_disabled(CUgraphNode body);

/* Whether kernels may change that kernel's node, after which its body no longer tells the truth. */
bool body_is_device_updatable(CUgraphNode body);

/* NULL once the program has destroyed it. */
static inline CUgraph executable_template(CUgraphExec executable)
{
	return pointer_at(executable, graph_layout.template);
}
