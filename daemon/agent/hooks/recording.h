/*
 * The hooks' part in a recording: which kernels were launched, and keeping the program's threads
 * out while CUPTI comes and goes.
 *
 * A graph that is launched under CUPTI keeps pointers into CUPTI's buffers, and faults once those
 * are freed. So under CUPTI the hooks launch a twin of each graph, and before any call that might
 * show CUPTI one of the program's own, they have the agent's thread give CUPTI back.
 */
#pragma once

#include "agent/hooks/functions.h"
#include "wire/recording.h"

#define NO_KERNEL UINT32_MAX

/* In place of a source, while CUPTI is about to start: each launch enters, and none is timed. */
enum { SOURCE_PENDING = 0x100 };

struct recording {
	struct recording_order order;
	_Atomic uint64_t seen, untimed;
	_Atomic(const char *) interruption;
	/* Under the lock, which is taken last. */
	pthread_mutex_t lock;
	struct recording_tables {
		struct recorded_kernel kernels[MOST_RECORDED_KERNELS];
		struct recorded_launch launches[MOST_RECORDED_LAUNCHES];
		uint32_t by_handle[2 * MOST_RECORDED_KERNELS], by_name[2 * MOST_RECORDED_KERNELS];
	} * tables;
	uint32_t kernel_count, launch_count;
};
extern struct recording recording;

static inline enum time_source recording_source(void)
{
	unsigned source = signals.recording;
	return signals.is_forked || source == SOURCE_PENDING ? SOURCE_NONE : source;
}

/* For the agent's thread, while signals.recording is 0. The first is false without memory. */
bool recording_open(const struct recording_order *order);
void recording_close(void);

/*
 * For the agent's thread: keeps threads from entering, until recording_admit(). False if those that
 * have entered do not leave in time.
 */
bool recording_exclude(double timeout_ms);
void recording_admit(void);

/* Around each call on a graph, and around each launch while there is a recording. */
void recording_enter(void);
void recording_leave(void);

/* For a thread that has not entered: returns once CUPTI has gone. `reason` is a constant text. */
void recording_interrupt(const char *reason);

/* Like recording_enter(), for a call that CUPTI must not see. */
void recording_enter_without_cupti(const char *reason);

static inline bool recording_wants(const struct function *function)
{
	return !recording.order.function ||
	       recording.order.function == (uintptr_t)function->identity.handle;
}

/* The index of the kernel that runs for the function, with that shape; or NO_KERNEL. */
uint32_t recording_kernel(const struct function *function, CUfunction kernel,
			  const uint32_t block[3], uint32_t dynamic_shared);

/* Likewise from what CUPTI tells of a launch. NO_KERNEL too for one that is not wanted. */
uint32_t recording_kernel_like(const struct recorded_kernel *facts);

void recording_add(const struct recorded_launch *launch);
