/*
 * A twin is a graph rebuilt from an executable's nodes and edges, to be launched in its place. The
 * executable must outlive it, since only that one holds the program's user objects.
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
	CUevent events[2];		   /* to be recorded before and after it; or NULL */
	const struct twin_copy *copies[2]; /* in place of those: to be made before and after it */
	size_t copy_count;
};

struct twin_editor {
	/* What it makes the parameters point to must last until its next call. */
	void (*edit)(struct twin_editor *, struct twin_kernel *);
};

/* NULL, or what the executable has that no twin can have: "memory nodes". */
const char *twin_obstacle(CUgraphExec executable);

/* Makes the twin's template, for an executable without an obstacle. The caller destroys it. */
CUresult twin_build(CUgraphExec executable, struct twin_editor *editor, CUgraph *ret);
