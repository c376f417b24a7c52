/*
 * A test double behind the agent's table of driver functions. It runs no code and takes no lock, so
 * a race of the agent's on a function or a graph is one that ThreadSanitizer sees. What the real
 * driver would not survive ends the program.
 */
#pragma once

#include <stdatomic.h>

#include "cuda/calls.h"
#include "wire/layout.h"

enum { MOST_NODES = 4 };

/* A launch that has run. A kernel has one parameter, of 32 bits. */
struct run {
	uint32_t version, width, argument;
};

/* Of this thread's last call that launched. */
extern _Thread_local struct runs {
	struct run items[MOST_NODES];
	size_t count;
} runs;

extern struct driver {
	atomic_int modules, templates, executables, events; /* that exist */
	atomic_int waits;				    /* for an event */
	/* The next call of each kind fails. */
	atomic_bool fails_load, fails_launch, fails_graph_launch, fails_parameters;
	atomic_bool holds_graph_launches, is_holding;
} driver;

/* Fills the table `cuda`. Gives the layout, the address of the library and the one context. */
void driver_start(struct layout *layout, uint64_t *address, CUcontext *context);

/* A module's image is the version of its one kernel. */
CUfunction driver_load(uint32_t version, CUmodule *ret);

/* A chain of that many launches, whose arguments count from 0. */
CUgraph driver_chain(CUfunction function, size_t count, CUgraphNode nodes[MOST_NODES]);
void driver_add_node(CUgraph graph, CUgraphNodeType type);

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)
void require(bool holds, const char *what, const char *file, int line);
