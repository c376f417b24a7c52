/*
 * Applies the rules to one executable graph. That happens when the program launches the graph, so a
 * graph that is not launched costs no GPU memory, and no daemon is needed.
 *
 * Either the executable stays as it is and a rebuilt copy (a twin, see cuda/twin.h) is launched
 * instead, or its nodes are updated in place. The driver allows an update only while the template,
 * the CUgraph that the executable was instantiated from, still exists.
 */
#pragma once

#include "agent/hooks/rules.h"
#include "cuda/twin.h"

/* The kernel nodes of a graph that launch one function. */
struct use {
	CUfunction handle;
	CUgraphNode *bodies; /* points into graph.bodies */
	uint32_t count, enabled;
	struct function *function; /* NULL until a launch of the graph has looked it up */
	struct rule *rule;	   /* the graph holds a reference */
	uint32_t missed;	   /* enabled nodes that do not follow the rule */
	const char *clause, *detail;
};

/* Initialise a graph as { executable }. Only one thread at a time may use it. */
struct graph {
	CUgraphExec executable;
	struct nodes bodies; /* of kernels, sorted by function */
	struct use *uses;
	size_t use_count;
	bool is_listed;	     /* `bodies` and `uses` match the executable's current nodes */
	bool is_resolved;    /* each use's function has been looked up */
	bool is_ready;	     /* the graph follows the rules that it holds */
	bool loses_template; /* the program is destroying the template, or has done so */
	bool is_hidden;	     /* launchable from the device, so its handle is not a host address */
	bool has_paused;     /* has paused other threads, until its next launch call returns */
	bool is_updated;     /* the program has changed its nodes */
	_Atomic uint64_t generation; /* the last rules_generation that the graph has seen */
	uint64_t version;	     /* rises whenever a twin of this graph may be out of date */
	_Atomic(struct edit *) edits;
	CUgraphExec twin;
	/*
	 * Launches of one executable are serialised. With keeps_order, the event last_launch
	 * preserves that order when a twin replaces the executable, or the reverse.
	 */
	bool keeps_order;
	CUgraphExec launched;
	CUevent last_launch;
};

/*
 * Releases the rules that are no longer in force, and reports any obstacle to the rules on trial.
 * It touches only functions that have a rule, so the program may have unloaded the others.
 */
void graph_settle(struct graph *graph);

/*
 * Applies the rules to the graph before a launch. If this returns a function, call arrival_wait()
 * on that function and then call this again.
 */
struct function *graph_prepare(struct graph *graph);

/* Launches `stand_in`, or with NULL the executable or its twin, and counts the kernels. */
typedef CUresult graph_launcher(CUgraphExec, CUstream);
CUresult graph_launch(struct graph *graph, CUgraphExec stand_in, CUstream stream,
		      graph_launcher *launch);

/*
 * For the twin_editor of a timing or capture twin: redirects the node if the graph itself would.
 * Returns the node's use, or NULL if its function is not known.
 */
const struct use *graph_redirect_node(const struct graph *graph, struct twin_kernel *kernel,
				      struct reshaped *storage);

/*
 * Builds a twin, or updates *twin if it is set. Call this in the graph's context, before a launch.
 */
CUresult graph_build_twin(struct graph *graph, struct twin_editor *editor, CUgraphExec *twin);

/*
 * Restores the program's own nodes, before the program updates the executable or destroys its
 * template.
 */
void graph_hand_back(struct graph *graph);

/*
 * Resets the graph's state. `is_alive` says that the driver still has the executable and the twin.
 */
void graph_forget(struct graph *graph, bool is_alive);
