/*
 * Making one executable graph follow the rules. That happens as the program launches it, so a graph
 * that is not launched costs no GPU memory, and no daemon is needed.
 *
 * Either the executable stays as it is and a twin is launched instead, or its nodes are updated in
 * place, which the driver allows only while its template lives.
 */
#pragma once

#include "agent/hooks/rules.h"
#include "cuda/twin.h"

/* The nodes of one function. */
struct use {
	CUfunction handle;
	CUgraphNode *bodies; /* in the graph's list */
	uint32_t count, enabled;
	struct function *function; /* NULL until a launch has found it */
	struct rule *rule;	   /* held */
	uint32_t missed;	   /* enabled nodes that do not follow that */
	const char *clause, *detail;
};

/* Starts as { executable }. One thread at a time has it. */
struct graph {
	CUgraphExec executable;
	struct nodes bodies; /* of kernels, sorted by function */
	struct use *uses;
	size_t use_count;
	bool is_listed;	     /* those are as the program has them now */
	bool is_resolved;    /* and have their functions */
	bool is_ready;	     /* it follows the rules that it holds */
	bool loses_template; /* the program is destroying that, or has done so */
	bool is_hidden;	     /* kernels can launch it, so its handle is no address of the host's */
	bool has_paused;     /* other threads, until the end of its next launch */
	bool is_updated;     /* the program has changed its nodes */
	_Atomic uint64_t generation; /* of the rules that it has seen */
	uint64_t version; /* rises whenever a twin that was built from it may be out of date */
	_Atomic(struct edit *) edits;
	CUgraphExec twin;
	/* Launches of one executable run in turn. This keeps them so when another takes over. */
	bool keeps_order;
	CUgraphExec launched;
	CUevent last_launch;
};

/*
 * Lets go of the rules that are no longer in force, and tells those on trial of any obstacle. It
 * touches no function that has no rule, so the program may have unloaded the others.
 */
void graph_settle(struct graph *graph);

/*
 * Before a launch: makes it follow the rules. If it gives a function, that one's arrival_wait() and
 * another call must come first.
 */
struct function *graph_prepare(struct graph *graph);

/* Launches `stand_in`, or with NULL the executable or its twin, and counts the kernels. */
typedef CUresult graph_launcher(CUgraphExec, CUstream);
CUresult graph_launch(struct graph *graph, CUgraphExec stand_in, CUstream stream,
		      graph_launcher *launch);

/* NULL if it has no such nodes. */
struct use *graph_use_of(const struct graph *graph, CUfunction handle);

/*
 * For the editor of a stand-in: makes the node follow its rule as far as the graph does. Gives the
 * node's use, or NULL if its function is not known.
 */
const struct use *graph_redirect_node(const struct graph *graph, struct twin_kernel *kernel,
				      struct reshaped *storage);

/* In its context, before a launch: makes a twin, or updates the one that is given. */
CUresult graph_build_twin(struct graph *graph, struct twin_editor *editor, CUgraphExec *twin);

/* Before the program updates the executable or destroys its template: puts its own nodes back. */
void graph_hand_back(struct graph *graph);

/* With `is_alive` the driver still has the executable, and so the twin. */
void graph_forget(struct graph *graph, bool is_alive);
