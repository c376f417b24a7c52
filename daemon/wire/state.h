/* What a suspended GPU shows of its running kernels. */
#pragma once

#include "wire/code.h"

enum { WARP_SIZE = 32, PREDICATE_COUNT = 7 };

struct triple {
	uint32_t x, y, z;
};

struct launch_info {
	uint64_t grid;
	uint32_t device, ordinal; /* the GPU, by the debugger's number and by the program's */
	uint64_t entry;		  /* the kernel's address */
	struct triple blocks, threads;
	/*
	 * A block's total shared memory, for a launch_query of size 0. It is 0 for any other query,
	 * or if unknown.
	 */
	uint32_t shared_size;
	bool caught; /* the launch began only after the query */
};

/* The threads of one warp that are at the same address. */
struct warp_state {
	struct launch_info launch;
	uint64_t pc;
	struct triple block, first_thread; /* first_thread is lane 0's thread index */
	uint32_t sm, slot, lanes;
	uint32_t suspension; /* identifies the suspension in which the warp was seen */
	bool faulted;
};

struct launch_query {
	struct code_unit kernel;
	uint8_t wait_here[INSTRUCTION_SIZE]; /* a jump to the kernel's entry */
	uint32_t offset, size;		     /* the range to read in constant bank 0 */
	uint32_t timeout_ms;
};

enum space { SPACE_GLOBAL, SPACE_SHARED, SPACE_REGISTER, SPACE_UNIFORM, SPACE_PREDICATE };

/* Registers and predicates have four bytes each, and their numbers are their addresses. */
struct access {
	enum space space;
	uint64_t address;
	uint32_t size;
	bool write;
	/* The thread whose data is accessed. Unused for SPACE_GLOBAL. */
	struct warp_state warp;
	uint32_t lane;
};
