/* What functions, streams, launches and graphs share. */
#pragma once

#include "contexts.h"

enum { MOST_BLOCK_THREADS = 1024, DEFAULT_SHARED = 48 << 10, OPT_IN_SHARED = 227 << 10 };

struct CUstream_st {
	CUcontext context; /* NULL in the default ones */
	bool urgent;
	CUgraph captured; /* NULL unless it is capturing */
	unsigned ruined;  /* its context's count, when the capture began */
	struct {
		void *to, *from;
		size_t size;
		uint64_t due_ns;
	} copy; /* one that waits for its turn */
	CUstreamCallback callback;
};

struct launch_attributes {
	uint32_t cluster[3]; /* zeros for none */
	bool cooperative, device_updatable;
};

struct launch {
	CUfunction function;
	CUkernel kernel;
	struct {
		const struct module *slot;
		CUmodule handle;
		uint32_t number;
	} module; /* tells whether the function still exists */
	uint32_t grid[3], block[3], dynamic_shared;
	struct launch_attributes attributes;
	/* One allocation: a pointer to each parameter, and then their values. */
	void **parameters;
	size_t parameter_count, parameters_size;
	uint64_t first_grid; /* a graph's node shows that id to its kernel in every replay */
};

/* Takes either kind of handle, and loads the code. NULL for no handle. */
CUfunction function_behind(CUfunction handle);

/* Reads what the cubin says of a kernel's parameters and limits. */
void function_describe(CUfunction function);
uint32_t function_most_threads(CUfunction function);
uint32_t function_blocks_per_sm(CUfunction function, uint32_t threads, size_t dynamic_shared);

/* Checks the limits and copies the arguments. After a success, free `parameters`. */
CUresult launch_prepare(struct launch *launch, const CUDA_KERNEL_NODE_PARAMS *call,
			struct launch_attributes attributes);
CUresult launch_check(const struct launch *launch);

/* Ignores those that the test double does not know. */
void launch_set_attribute(struct launch_attributes *attributes, CUlaunchAttributeID id,
			  const CUlaunchAttributeValue *value);
struct launch launch_copy(const struct launch *launch);
void launch_require_function(const struct launch *launch);

/* Waits for its turn. Gives the grid's id. */
CUresult launch_submit(struct launch *launch, CUstream stream, uint64_t *id);

/* The stream itself, also for the handles of the legacy and the thread's own stream. */
CUstream stream_behind(CUstream handle);

static inline CUstream per_thread(CUstream handle)
{
	return handle ? handle : CU_STREAM_PER_THREAD;
}

/* Waits for the stream's turn, and gives a cleared grid with the machine locked. NULL at a fault.
 */
struct grid *stream_next_grid(CUstream stream);
CUresult grid_await(uint64_t id);
CUresult sticky_error(void);

/* The first needs the machine locked. The second is for each use of an executable graph. */
void cupti_note_launch(struct grid *grid, const struct launch *launch);
void cupti_note_graph(uint32_t *epoch);

/* Puts a copy of the launch at the end of a captured chain. */
void graph_capture(CUgraph graph, const struct launch *launch);
