/* Calling the driver API in the target, with the debugger released. */
#pragma once

#include "worker/borrow.h"

/* One series of calls. All run on the same thread, and read and write the same block. */
struct series {
	void *block;
	size_t block_size;
	pid_t thread;
};

/*
 * Calls the named libcuda function. `pointers` is a mask of the arguments that are offsets in the
 * block. The function's return value is lost.
 */
#define CALL(series, name, pointers, ...)                                                          \
	series_call(                                                                               \
		series, name,                                                                      \
		(struct remote_call){ .arguments = { __VA_ARGS__ }, .into_block = (pointers) })

struct error *series_run(struct series *series, struct remote_call call);
struct error *series_call(struct series *series, const char *name, struct remote_call call);
