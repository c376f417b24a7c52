/*
 * A captured kernel, loaded. Its module has variables of its own, which take the captured values
 * before a launch and give them back after it.
 */
#pragma once

#include "sandbox/space.h"

/* Starts as all zero. */
struct kernel {
	CUmodule module;
	CUfunction function;
	struct launch_facts launch;
	struct bytes arguments;
	struct bound_variable {
		CUdeviceptr own, home;
		size_t size;
		bool is_new; /* its home only keeps its initial value */
	} * variables;
	size_t variable_count;
};

/* With the capture's variables. kernel_unload() is owed after a failure too. */
CUresult kernel_open(const struct captured_kernel *captured, const struct capture *capture,
		     struct kernel *ret);
void kernel_unload(struct kernel *kernel);

CUresult kernel_take_variables(const struct kernel *kernel, CUstream stream);
CUresult kernel_give_variables(const struct kernel *kernel, CUstream stream);
CUresult kernel_start(const struct kernel *kernel, CUstream stream);

/* Lets it have all of an SM's shared memory, and gives how many dynamic bytes that is. */
int function_allow_shared(CUfunction function);
