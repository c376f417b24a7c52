/*
 * The messages between the daemon and the agent about a recording: a short period in which the
 * agent times the program's launches. As in wire/channel.h, no field ever moves.
 */
#pragma once

#include "wire/rules.h"

enum { MOST_RECORDED_KERNELS = 1 << 16, MOST_RECORDED_LAUNCHES = 1 << 19 };

enum time_source {
	SOURCE_NONE,
	SOURCE_CUPTI,
	SOURCE_EVENTS, /* CUDA events that the hooks record around each launch */
	SOURCE_PROBES, /* the daemon's probes, which need no agent */
};

struct recording_order {
	uint64_t function; /* the program's handle of the one kernel to time; 0 for all */
	uint64_t most_launches;
	uint64_t subscriber; /* where libcuda keeps its callback for tools; 0 if unknown */
	uint32_t most_ms;
	uint32_t source;
	char folders[4096]; /* where to look for CUPTI: NUL-terminated paths, then an empty one */
};

/* A kernel with one size of block and of shared memory. */
struct recorded_kernel {
	/*
	 * The handles of the program's function and of the kernel that ran. Both are 0 if no hook
	 * saw the launches.
	 */
	uint64_t function, kernel;
	uint64_t name; /* the target's address of the name of `kernel` */
	uint32_t module_number, device;
	uint32_t registers, static_shared, dynamic_shared, block[3];
	uint32_t resident_threads, most_threads; /* on one SM; 0 if unknown */
	uint32_t has_namesake; /* CUPTI cannot tell its launches from another function's */
	/*
	 * The index of the kernel to which CUPTI credits these launches; without a namesake, this
	 * kernel's own index.
	 */
	uint32_t first_namesake;
};

/* Times are in nanoseconds, from any origin. */
struct recorded_launch {
	uint64_t start, end;
	uint32_t kernel; /* an index into the recorded kernels */
	uint32_t stream;
	uint32_t grid[3];
};

static inline double launch_us(const struct recorded_launch *launch)
{
	return (double)(launch->end - launch->start) / 1000;
}

/* The `length` of CHANNEL_RECORDED. */
enum recording_step { RECORDING_ASK, RECORDING_END, RECORDING_DROP };

struct recording_report {
	uint32_t is_over;
	uint32_t keeps_cupti; /* the agent could not shut CUPTI down */
	uint64_t seen;	      /* launches that count against the order's limit */
	uint64_t untimed;     /* launches in graphs that can have no twin (see cuda/twin.h) */
	/* The target's addresses and the lengths of the two arrays, valid once is_over is set. */
	uint64_t kernels, kernel_count, launches, launch_count;
	char interruption[RULE_TEXT_SIZE]; /* why CUPTI was stopped early; else empty */
};
