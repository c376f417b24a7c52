/*
 * The messages between the daemon and the agent about launches, and about the rules that redirect
 * them. As in wire/channel.h, no field ever moves, so any release can list the rules and take them
 * out of force.
 */
#pragma once

#include <stdatomic.h>

#include "wire/shape.h"

enum { RULE_NAME_SIZE = 1 << 16, RULE_TEXT_SIZE = 256, MOST_PARAMETER_BYTES = 32768 };

struct rule_order {
	uint64_t function; /* the program's handle */
	uint64_t cubin_size;
	uint32_t block[3];	/* the only block size that the new kernel takes; else 0 */
	uint32_t needs_shared;	/* the new kernel needs dynamic shared memory */
	uint32_t keeps_cluster; /* a cluster shape of the old kernel was set by the program */
	struct shape shape;
	char name[RULE_NAME_SIZE]; /* of the new kernel */
};

enum rule_state {
	RULE_IDLE, /* staged, or taken out of force */
	RULE_IN_FORCE,
	RULE_PAUSED, /* the old kernel runs until the daemon resumes the rule or leaves */
};

/* A function has at most one rule that is not idle, so a switch makes its other rules idle. */
struct rule_switch {
	uint64_t rule;
	uint32_t state, patch;
};

struct rule_report {
	uint64_t rule;
	uint32_t state, patch;
	uint64_t context, function, kernel; /* handles: the program's, and the new one */
	uint64_t launches, missed;
	uint32_t is_orphan; /* the program has unloaded the rule's function */
	uint32_t is_stuck;  /* the driver has refused to put the old kernel back into a graph */
	char miss[RULE_TEXT_SIZE]; /* why the latest of the missed launches ran the old kernel */
};

struct launch_count {
	uint64_t function;
	uint64_t launches;
	uint64_t module_number;
};

struct launch_sample {
	uint32_t dimensions[DIMENSION_COUNT];
	uint32_t is_cooperative, size;
	uint8_t arguments[]; /* as in the parameter buffer */
};

/*
 * Counters in the target's memory. A launch has *arrived* while it waits for a patch to be bound.
 */
struct agent_arrivals {
	_Atomic uint64_t arrived, admitted;
};
