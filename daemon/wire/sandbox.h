/*
 * What the daemon says to cudalive-sandbox, the process in which a captured launch runs again. The
 * two share a file that has the size of the capture's memory. A second file holds the description
 * of a capture, for the requests that need one.
 */
#pragma once

#include "wire/wire.h"

#define SANDBOX_PROGRAM "cudalive-sandbox"

enum { SANDBOX_SOCKET_FD = 3, SANDBOX_MEMORY_FD, SANDBOX_DESCRIPTION_FD };

/* It ends, and so frees its GPU memory, once the GPU has less than this free. */
enum { SANDBOX_YIELD_MIB = 512 };

enum { MOST_SANDBOX_SPANS = 64, MOST_ROUNDS = 31 };

enum sandbox_op {
	SANDBOX_OPEN, /* maps the described memory at its addresses */
	SANDBOX_SET,  /* each run starts with the first span as the shared file has it now */
	SANDBOX_LOAD, /* the described kernel, in place of the slot's last one */
	SANDBOX_RUN,  /* leaves the memory in the shared file */
	SANDBOX_TIME, /* both kernels in turns; only the spans are put back between them */
};

enum slot { SLOT_OLD, SLOT_NEW, SLOT_EMPTY };
enum cache_state { CACHE_COLD, CACHE_WARM, CACHE_STATES };

/* The sandbox ends after the last two. */
enum run_end { RUN_ENDED, RUN_REFUSED, RUN_FAULTED, RUN_HUNG };

struct sandbox_request {
	enum sandbox_op op;
	enum slot slot;
	int32_t program; /* with whose end the sandbox ends too; or 0 */
	uint32_t limit_ms, rounds, span_count;
	struct span spans[MOST_SANDBOX_SPANS]; /* offsets in the memory */
};

struct sandbox_reply {
	int32_t code; /* 0 or an error_code. ERR_BUSY: a new process may find the addresses free */
	enum run_end end;
	double elapsed_us;
	double times_us[MOST_ROUNDS][SLOT_EMPTY][CACHE_STATES];
	double events_us[MOST_ROUNDS]; /* between two events with no launch */
	char text[WIRE_TEXT_SIZE];     /* the error, or the driver's word for a bad end */
};
