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
		/* Only new code has the variable, so `home` just keeps its initial value. */
		bool is_new;
	} * variables;
	size_t variable_count;
};

/*
 * Loads the kernel, and binds the capture's variables. Call kernel_unload() even after a failure.
 */
CUresult kernel_open(const struct captured_kernel *captured, const struct capture *capture,
		     struct kernel *ret);
void kernel_unload(struct kernel *kernel);

CUresult kernel_take_variables(const struct kernel *kernel, CUstream stream);
CUresult kernel_give_variables(const struct kernel *kernel, CUstream stream);
CUresult kernel_start(const struct kernel *kernel, CUstream stream);

/* Lets the function use all of an SM's shared memory. Returns the limit in dynamic bytes. */
int function_allow_shared(CUfunction function);
