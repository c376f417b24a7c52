/*
 * A twin is a graph rebuilt from an executable's nodes and edges, to be launched in its place. The
 * executable must outlive the twin, since only the executable holds the program's user objects.
 */
#pragma once

#include "cuda/executable.h"

struct twin_copy {
	CUdeviceptr to, from;
	size_t size;
};

/* A kernel's node, as it is about to be added. */
struct twin_kernel {
	CUgraphNode body;
	CUDA_KERNEL_NODE_PARAMS_v2 parameters;
	CUkernelNodeAttrValue cluster;	   /* all zero to keep the body's */
	CUevent events[2];		   /* recorded before and after the kernel; or NULL */
	const struct twin_copy *copies[2]; /* instead of events: made before and after the kernel */
	size_t copy_count;
};

struct twin_editor {
	/*
	 * Edits a kernel node. Memory that it points the parameters to must last until its next
	 * call.
	 */
	void (*edit)(struct twin_editor *, struct twin_kernel *);
};

/* Returns what prevents a twin of the executable, such as "memory nodes", or NULL. */
const char *twin_obstacle(CUgraphExec executable);

/* Makes the twin's template, for an executable without an obstacle. The caller destroys it. */
CUresult twin_build(CUgraphExec executable, struct twin_editor *editor, CUgraph *ret);
