/* Code on a GPU, and changes to it, as the daemon and the processes that serve it name them. */
#pragma once

#include "base/text.h"

enum { INSTRUCTION_SIZE = 16 };
enum { DEFAULT_STACK = 1024 }; /* bytes for each thread, unless the program has set a limit */

/* The agent's kernel, in a module of its own. Names never resolve to it. */
#define AGENT_KERNEL "cudalive_agent"

/* A module that a redirect has loaded has this in the padding at the end of its e_ident. */
#define REDIRECT_MARK "live"
enum { REDIRECT_MARK_AT = 12 };

struct module_info {
	uint64_t serial;   /* identifies this module while it is listed; never reused */
	uint64_t id;	   /* the CUDA driver's id, which a later module may get too */
	uint32_t revision; /* changes when lazy loading has loaded more of the module */
	uint32_t device;
	uint64_t number; /* the driver's count of loads, which only the agent's route knows */
};

/* A loaded function: the unit within which code is contiguous. */
struct code_unit {
	uint64_t module; /* serial */
	uint64_t address, size;
	uint32_t device;
};

enum code_source {
	CODE_RESIDENT,
	CODE_RESIDENT_FOR_WRITE, /* a commit follows at once, and may share the suspension */
	CODE_RESIDENT_IN_SERIES, /* reads of other units follow at once, and may share it too */
	CODE_AS_LOADED,
};

struct code_write {
	struct code_unit unit;
	uint64_t offset, size; /* whole instructions */
	const uint8_t *before, *after;
};

/* The addresses from start up to, but not including, end. */
struct span {
	uint64_t start, end;
};

/* GPU memory of cudalive's own in the program, for code that does not fit in its function. */
struct arena {
	uint64_t address, size;
	uint64_t token; /* a random number that lies at its start */
	uint32_t device;
	bool host; /* the arena is in host memory instead, and is read without the debugger */
};

/* Code stays this far from an arena's token, and from its end, past which the GPU may prefetch. */
enum { ARENA_MARGIN = 2048 };

struct arena_write {
	struct arena arena;
	uint64_t address, size;
	const uint8_t *bytes;
};

/*
 * A gate is code at a kernel's entry that forces a boundary between launches, however busy the GPU
 * is. Blocks start in order, so the gate lets every block pass except the last of a launch, which
 * spins at GATE_PARK_AT. By then all blocks have started, and the next launch in that stream cannot
 * start. To make launches end as well, the entry then jumps to GATE_HOLD_AT, where every new block
 * spins. A block that passes the gate sets the flag at GATE_FLAG_AT.
 */
enum { GATE_PARK_AT = 0x120, GATE_HOLD_AT = 0x130, GATE_FLAG_AT = 0x1f0, GATE_SIZE = 0x200 };

struct gate {
	struct code_unit kernel;
	struct arena arena;
	uint64_t address;
	bool may_last; /* a launch that outlasts the timeout is not waited for any longer */
	uint8_t code[GATE_SIZE];
	uint8_t entry[INSTRUCTION_SIZE]; /* the kernel's first instruction, which is put back */
	uint8_t to_gate[INSTRUCTION_SIZE], to_hold[INSTRUCTION_SIZE], to_onward[INSTRUCTION_SIZE];
};

struct commit {
	const struct code_write *writes;
	size_t write_count;
	const struct span *keep_out; /* the commit waits until no thread is in these spans */
	size_t keep_out_count;
	uint32_t timeout_ms;
	bool unsuspended; /* write while the GPU runs, which leaves its caches stale */
	const struct arena_write *arena_writes; /* made first, and not undone */
	size_t arena_write_count;
	const struct gate
		*gates; /* the commit waits until these kernels' launches have all started */
	size_t gate_count;
	bool drain; /* the commit also waits until those launches have ended */
	/*
	 * Functions whose whole code must still be as assumed. Each entry has the function's code
	 * before and after the commit.
	 */
	const struct code_write *wholes;
	size_t whole_count;
};

struct commit_result {
	bool flushed;
	bool has_queued; /* launches from before a switch of rules have not ended in time */
	bool is_stuck;	 /* a graph keeps the kernel of a rule that is no longer in force */
	uint32_t suspensions;
	uint64_t lasting; /* the address of a kernel whose launch is still running */
	/* After ERR_BUSY at a gate: an address in the kernel that was in the way. */
	uint64_t obstacle;
};
