/*
 * The messages between the daemon and the agent about a capture: one launch, with the memory that
 * it reaches from before and after it. As in wire/channel.h, no field ever moves.
 */
#pragma once

#include "wire/code.h"
#include "wire/rules.h"

/* The start of a capture file. */
#define CAPTURE_MAGIC "cudalive-launch\n"

enum { MOST_REGIONS_CAPTURED = 4096, MOST_COMPARISONS = 16 };

/* The GPU maps memory in pages of this size. */
enum { CAPTURE_PAGE = 2 << 20 };

static inline bool may_be_address(uint64_t value)
{
	return value >> 32 && !(value >> 48);
}

/* A launch's shape and attributes. Capture files hold this too. */
struct launch_facts {
	uint32_t dimensions[DIMENSION_COUNT];
	uint32_t is_cooperative;
	uint32_t has_cluster; /* the launch has a cluster attribute, even for one block */
	/* The cluster size that the program set on the kernel, or 0. */
	uint32_t function_cluster[3];
	uint32_t cluster_policy;
	int32_t carveout; /* negative for the default */
};

enum { WHEN_LESS = 1, WHEN_EQUAL = 2, WHEN_GREATER = 4 };

/*
 * Comparison i is between arguments 2i and 2i + 1 of `operands`. Every launch meets a condition
 * that is all zero.
 */
struct launch_condition {
	struct shape operands;
	uint8_t holds_when[MOST_COMPARISONS];
};

struct capture_order {
	uint64_t function; /* the program's handle */
	/* How many bytes after a pointer are captured when it points into a memory pool. */
	uint64_t reach;
	uint64_t most_bytes, spare_bytes; /* the most to capture; what to leave free on the GPU */
	uint32_t node;			  /* picks among a graph's nodes that meet the condition */
	uint32_t extra_count;
	struct launch_condition condition;
	/*
	 * Memory to capture beyond what the arguments lead to. A span whose end is 0 is a pointer.
	 */
	struct span extras[MOST_REGIONS_CAPTURED];
};

enum capture_state {
	CAPTURE_IDLE,
	CAPTURE_ARMED,
	CAPTURE_TAKING, /* a thread of the program is in the hook */
	CAPTURE_QUEUED,
	CAPTURE_DONE,
	/* In the states from here on, the launch has run as usual and nothing was copied. */
	CAPTURE_TOO_LARGE,
	CAPTURE_NO_ROOM,
	CAPTURE_HAS_PEERS,
	CAPTURE_FAILED,
};

/* The `length` of CHANNEL_CAPTURED. */
enum capture_step { CAPTURE_ASK, CAPTURE_DROP };

/*
 * The state of a capture. The agent's copy holds all the regions from before the launch, back to
 * back, and then all of them again from after it.
 */
struct capture_report {
	uint32_t state;
	uint32_t unmet;		       /* launches that have not met the condition */
	char obstacle[RULE_TEXT_SIZE]; /* why a launch was passed over, or the capture failed */
	/* The fields below are set in the states from CAPTURE_DONE on. */
	uint64_t bytes, free_bytes;
	uint32_t is_cut; /* some region is only a part of its allocation */
	uint32_t region_count, argument_size;
	uint32_t patch;	    /* the redirect that the launch has followed, or 0 */
	struct shape shape; /* that redirect's shape */
	struct launch_facts launch;
	uint8_t arguments[MOST_PARAMETER_BYTES];
	struct span regions[MOST_REGIONS_CAPTURED]; /* sorted and disjoint */
};
