/*
 * Graphs as the real driver keeps them, though at other offsets. An executable is a graph too. Its
 * own nodes are a flat list of bodies, which have the parameters. Its inner graph has the
 * template's nodes and edges without them.
 */
#pragma once

#include "launches.h"

enum graph_kind { TEMPLATE = 1, EXECUTABLE, INNER_GRAPH };
enum node_kind { TEMPLATE_NODE = 0x4e4f4401, BODY, INNER_NODE };

struct edge {
	CUgraphNode from, to;
	CUgraphEdgeData data;
};

struct nodes {
	CUgraphNode *items;
	size_t count;
};

struct CUgraph_st {
	uint32_t id;
	enum graph_kind kind;
	uint64_t unrelated[2];
	CUgraph template; /* NULL once that has been destroyed; in an inner graph, its executable */
	struct nodes nodes;
	struct edge *edges;
	size_t edge_count;
	bool is_embedded;
	uint8_t more_unrelated[0x90];
	CUgraph inner;
	unsigned long long flags;
	CUgraph first_executable, next_executable, *link; /* a template's list of them */
	struct nodes in_turn, by_serial;		  /* the bodies */
	pthread_mutex_t lock;
	uint64_t last_grid;
	uint32_t cupti_epoch;
	uint8_t rest[0x300];
};

struct CUgraphNode_st {
	enum node_kind kind;
	CUgraphNodeType type;
	uint64_t serial; /* never repeats; a body has its origin's */
	size_t index;	 /* in its graph */
	CUgraph graph;
	uint64_t unrelated[5];
	CUgraph child;
	struct launch launch;
	CUDA_MEMSET_NODE_PARAMS set;
	CUDA_MEMCPY3D copy;
	CUevent event;
	bool is_disabled;
	uint8_t more_unrelated[0x200];
	CUgraphNode origin; /* an inner node's body, or a body's node in the template */
	uint64_t between[5];
	CUcontext context;
	uint8_t rest[0x1c0];
};

static inline bool has_body(CUgraphNodeType type)
{
	return type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMSET ||
	       type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_EVENT_RECORD;
}

/* Each ends the program if the object has been destroyed. */
bool graph_is(CUgraph graph, enum graph_kind kind);
bool node_is(CUgraphNode node, enum node_kind kind);

CUgraph graph_new(enum graph_kind kind);
CUgraphNode graph_add(CUgraph graph, enum node_kind kind, CUgraphNodeType type);
void graph_connect(CUgraph graph, struct edge edge);
void graph_copy_edges(CUgraph to, CUgraph from);
bool graph_has_memory_node(CUgraph graph);
void graph_free(CUgraph graph);
void nodes_append(struct nodes *nodes, CUgraphNode node);
void node_free(CUgraphNode node);
void node_copy_parameters(CUgraphNode to, CUgraphNode from);

/* Clears its executables' pointers to that node, or with NULL to itself and all its nodes. */
void executables_forget(CUgraph template, CUgraphNode node);
