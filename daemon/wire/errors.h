/* The errors that the agent's route and the debugger's route share. */
#pragma once

#include <inttypes.h>

#include "wire/state.h"

static inline struct error *module_gone_error(void)
{
	return error_new(ERR_MODULE_GONE,
			 "the program has just unloaded that module; list its kernels again");
}

static inline struct error *stopped_error(int pid)
{
	return error_new(ERR_STOPPED,
			 "process %d is stopped; continue it with fg or 'kill -CONT %d'", pid, pid);
}

static inline struct error *faulted_error(void)
{
	return error_new(
		ERR_FAULTED,
		"the GPU has faulted, so the program's kernels no longer run; see cudaliv status");
}

static inline struct error *unmapped_error(const struct access *access)
{
	return error_new(ERR_OUT_OF_RANGE,
			 "the GPU has no data mapped for some or all of the %u bytes from %#" PRIx64
			 "; cudaliv args shows a kernel's pointers",
			 access->size, access->address);
}

static inline struct error *code_changed_error(void)
{
	return error_new(ERR_MISMATCH, "something else has just changed the code; read it again");
}

static inline struct error *arena_gone_error(void)
{
	return error_new(ERR_MISMATCH, "the memory for the new code has just gone; try again");
}

static inline struct error *no_launch_error(uint32_t timeout_ms)
{
	return error_new(ERR_TIMEOUT,
			 "no launch came in %u ms; raise --timeout, and have the program launch it "
			 "meanwhile",
			 timeout_ms);
}
