/*
 * The daemon's protocol with cudalive-sandbox, the process in which a captured launch runs again.
 * The two share a file that has the size of the capture's memory. A second file holds the
 * description of a capture, for the requests that need one.
 */
#pragma once

#include "wire/wire.h"

#define SANDBOX_PROGRAM "cudalive-sandbox"

enum { SANDBOX_SOCKET_FD = 3, SANDBOX_MEMORY_FD, SANDBOX_DESCRIPTION_FD };

/* The sandbox exits, and so frees its GPU memory, once the GPU has less than this free. */
enum { SANDBOX_YIELD_MIB = 512 };

enum { MOST_SANDBOX_SPANS = 64, MOST_ROUNDS = 31 };

enum sandbox_op {
	SANDBOX_OPEN, /* maps the described memory at its addresses */
	SANDBOX_SET,  /* copies the first span from the shared file to each run's initial memory */
	SANDBOX_LOAD, /* loads the described kernel, replacing the one in the slot */
	SANDBOX_RUN,  /* runs a slot's kernel, and leaves the memory in the shared file */
	SANDBOX_TIME, /* times both kernels in turns, restoring only the spans in between */
};

enum slot { SLOT_OLD, SLOT_NEW, SLOT_EMPTY };
enum cache_state { CACHE_COLD, CACHE_WARM, CACHE_STATES };

/* The sandbox exits after RUN_FAULTED and RUN_HUNG. */
enum run_end { RUN_ENDED, RUN_REFUSED, RUN_FAULTED, RUN_HUNG };

struct sandbox_request {
	enum sandbox_op op;
	enum slot slot;
	int32_t program; /* the sandbox exits when this process does; or 0 */
	uint32_t limit_ms, rounds, span_count;
	struct span spans[MOST_SANDBOX_SPANS]; /* offsets in the capture's memory */
};

struct sandbox_reply {
	int32_t code; /* 0 or an error_code. ERR_BUSY: a new process may find the addresses free */
	enum run_end end;
	double elapsed_us;
	double times_us[MOST_ROUNDS][SLOT_EMPTY][CACHE_STATES];
	double events_us[MOST_ROUNDS]; /* between two events with no launch */
	char text[WIRE_TEXT_SIZE];     /* the error, or the CUresult's name after a failed run */
};
