/* Running and timing kernels on a capture's memory, which is put back before each launch. */
#pragma once

#include "sandbox/kernel.h"
#include "wire/sandbox.h"

/* Starts as all zero. */
struct runner {
	struct capture capture; /* without its memory */
	struct gpu_id gpu;
	struct kernel kernels[SLOT_EMPTY];
	CUstream stream;
	CUstream idle_stream; /* its events complete unless the whole GPU is stalled */
	CUevent heartbeat;
	uint8_t *shared;   /* the memory shared with the daemon */
	CUdeviceptr start; /* a copy of the memory that each launch starts with */
	CUdeviceptr filler;
	size_t filler_size; /* writing the filler empties the L2 cache */
	struct kernel scrubber;
	CUevent *events;
	size_t event_count;
};

/* Sets up a runner whose `capture` is filled in. */
struct error *runner_open(struct runner *runner);

/* These serve SANDBOX_SET, SANDBOX_RUN and SANDBOX_TIME. */
struct error *runner_set(struct runner *runner, struct span span);
struct error *runner_run(struct runner *runner, const struct sandbox_request *request,
			 struct sandbox_reply *reply);
struct error *runner_time(struct runner *runner, const struct sandbox_request *request,
			  struct sandbox_reply *reply);
