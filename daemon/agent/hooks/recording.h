/*
 * The hooks' part in a recording: they note which kernels are launched, and block the program's
 * threads while CUPTI starts or stops.
 *
 * A graph that is launched under CUPTI keeps pointers into CUPTI's buffers, and faults once those
 * are freed. So under CUPTI the hooks launch a twin of each graph. Before any call that might show
 * CUPTI one of the program's own graphs, they have the agent's thread stop CUPTI.
 */
#pragma once

#include "agent/hooks/functions.h"
#include "wire/recording.h"

#define NO_KERNEL UINT32_MAX

/*
 * The value of signals.recording while CUPTI is about to start: each launch calls
 * recording_enter(), and none is timed.
 */
enum { SOURCE_PENDING = 0x100 };

struct recording {
	struct recording_order order;
	_Atomic uint64_t seen, untimed;
	_Atomic(const char *) interruption;
	/* The lock guards the fields below, and is taken after any other lock. */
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

/* For the agent's thread, while signals.recording is 0. Opening returns false if out of memory. */
bool recording_open(const struct recording_order *order);
void recording_close(void);

/*
 * For the agent's thread: blocks recording_enter() until recording_admit(). Returns false if the
 * threads that have entered do not leave in time.
 */
bool recording_exclude(double timeout_ms);
void recording_admit(void);

/* Call these two around each call on a graph, and around each launch during a recording. */
void recording_enter(void);
void recording_leave(void);

/*
 * Has the agent's thread stop CUPTI, and waits for that. The caller must be outside
 * recording_enter(). `reason` is a string constant.
 */
void recording_interrupt(const char *reason);

/* Like recording_enter(), for a call that CUPTI must not see. */
void recording_enter_without_cupti(const char *reason);

static inline bool recording_wants(const struct function *function)
{
	return !recording.order.function ||
	       recording.order.function == (uintptr_t)function->identity.handle;
}

/*
 * Returns the index of the kernel that runs for the function, with that block and shared memory
 * size, or NO_KERNEL.
 */
uint32_t recording_kernel(const struct function *function, CUfunction kernel,
			  const uint32_t block[3], uint32_t dynamic_shared);

/* Like recording_kernel(), from a CUPTI record. Also returns NO_KERNEL for an unwanted kernel. */
uint32_t recording_kernel_like(const struct recorded_kernel *facts);

void recording_add(const struct recorded_launch *launch);
