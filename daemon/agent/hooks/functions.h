/*
 * Records of the kernels that the program has launched. Looking up a known kernel takes no lock. A
 * record is never freed, and is reused when the driver reuses its handle for another function.
 */
#pragma once

#include <pthread.h>

#include "cuda/calls.h"
#include "wire/channel.h"
#include "wire/layout.h"
#include "wire/rules.h"

enum { CACHE_LINE = 64, ALIAS_BUCKETS = 1 << 12 };

#define SELDOM(condition) __builtin_expect(!!(condition), 0)

/* Identifies a function. A handle may be reused after an unload, but this combination never is. */
struct identity {
	CUfunction handle;
	CUmodule module;
	CUcontext context;
	unsigned long long context_id;
	uint32_t module_number;
};

/* A launch reads only the first cache line of this struct. */
struct function {
	/*
	 * The first thread to launch the function has its own counter, which needs no locked
	 * instruction.
	 */
	_Alignas(CACHE_LINE) _Atomic(void *) first_thread;
	_Atomic uint64_t own_launches, other_launches;
	_Atomic(struct rule *) rule;	       /* the rule in force */
	const _Atomic uint32_t *open_captures; /* the number of stream captures in its context */
	struct parameter *parameters;
	uint32_t parameter_count, parameter_size;
	atomic_bool wants_sample, wants_capture;
	atomic_bool has_old_launches; /* by deprecated calls such as cuLaunchGrid */
	_Atomic uint64_t admitted; /* the signals.awaited_list that it was last checked against */
	struct identity identity;
	pthread_mutex_t sample_lock;
	struct launch_sample *sample; /* NULL until the function is first launched */
	struct function *next;
};

/*
 * Maps a handle to its function, while the count of ended unloads equals `unloads`. A CUkernel has
 * one alias in each context.
 */
struct alias {
	_Alignas(CACHE_LINE) void *handle;
	CUcontext context;   /* NULL for a CUfunction */
	atomic_bool is_only; /* the process had no other context */
	_Atomic uint64_t unloads;
	_Atomic(struct function *) function;
	struct alias *next;
};

extern _Atomic(struct alias *) alias_buckets[ALIAS_BUCKETS];

/*
 * The address and layout of libcuda, which the daemon sends before the launch hooks are installed.
 */
struct library {
	uint64_t address;
	struct layout layout;
};
extern struct library library;

/*
 * The state that every launch reads. It fills one cache line, since the driver's own work leaves
 * little else cached.
 */
struct signals {
	_Alignas(CACHE_LINE) const struct agent_unloads *unloads;
	const _Atomic(CUcontext) *newest_context;
	/* Nonzero while any kernel name is awaited. Each new list of names gets a new number. */
	_Atomic uint64_t awaited_list;
	_Atomic uint64_t attributes; /* rises when the program sets any function attribute */
	atomic_uint pauses;	     /* the number of scheduled pauses */
	atomic_uint recording;	     /* the recording's time_source; 0 without a recording */
	atomic_bool switching;	     /* rules are being put in force */
	atomic_bool is_forked; /* a child cannot use CUDA, so there the hooks pass every call on */
};
extern struct signals signals;

/* Call this before the launch hooks are installed. */
void functions_start(uint64_t libcuda, const struct layout *layout,
		     const struct agent_unloads *unloads);

/* Lists the contexts, and returns how many it has stored. No context may be destroyed meanwhile. */
size_t contexts_list(CUcontext *ret, size_t most);

/* Returns the address of the driver's own count of open stream captures in the context. */
const _Atomic uint32_t *context_open_captures(CUcontext context);

/* Whether the stream is being captured into a graph. Also true if the query fails. */
static inline bool is_capturing(CUstream stream)
{
	CUstreamCaptureStatus status;
	return cuda.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/*
 * Returns the record of a CUfunction, or of a CUkernel in the stream's context. Returns NULL if the
 * driver rejects the handle.
 */
struct function *function_find(void *handle, CUstream stream);

static inline _Atomic(struct alias *) *alias_bucket(const void *handle)
{
	return &alias_buckets[((uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15) >> 32) %
			      ALIAS_BUCKETS];
}

static inline bool alias_suits_any_stream(const struct alias *alias)
{
	return !alias->context || (alias->is_only && alias->context == *signals.newest_context);
}

/* Whether a launch of the function only needs to be counted. The test takes a single branch. */
static inline bool function_is_ordinary(const struct function *function)
{
	return !(signals.switching | signals.pauses | signals.recording | signals.awaited_list |
		 (uintptr_t)function->rule | function->wants_sample | function->wants_capture |
		 *function->open_captures);
}

/* The fast path of most launches, with no call and no loop. On NULL, use function_find(). */
static inline __attribute__((always_inline)) struct function *
function_find_ordinary(const void *handle)
{
	const struct agent_unloads *unloads = signals.unloads;
	const struct alias *alias = *alias_bucket(handle);
	if (SELDOM(signals.is_forked || !alias || alias->handle != handle || unloads->under_way ||
		   alias->unloads != unloads->ended || !alias_suits_any_stream(alias)))
		return NULL;
	struct function *function = alias->function;
	return SELDOM(!function_is_ordinary(function)) ? NULL : function;
}

static inline void function_count(struct function *function, int launches)
{
	void *self = __builtin_thread_pointer();
	if (SELDOM(function->first_thread != self) &&
	    (function->first_thread ||
	     !atomic_compare_exchange_strong(&function->first_thread, &(void *){ 0 }, self)))
		function->other_launches += launches;
	else
		atomic_store_explicit(&function->own_launches, function->own_launches + launches,
				      memory_order_relaxed);
}

static inline uint64_t function_launches(const struct function *function)
{
	return function->own_launches + function->other_launches;
}

/* Resets the launch count. Any thread may call this, so it does not write own_launches. */
static inline void function_forget_launches(struct function *function)
{
	function->other_launches = -function->own_launches;
}

/* The newest record, from which `next` leads to the others. */
struct function *functions_first(void);

bool identity_equal(const struct identity *one, const struct identity *other);

/*
 * Whether the function's context, and for the second call also its module, still exists. Neither
 * call dereferences a stale handle.
 */
bool context_is_alive(const struct identity *identity);
bool identity_is_alive(const struct identity *identity);

/* Finds a launch's arguments. False if they are not where the driver would take them from. */
bool function_read_launch(const struct function *function, void **pointers, void **extra,
			  struct launch_values *ret);

void function_keep_sample(struct function *function, const struct launch_values *launch,
			  bool is_cooperative);

/*
 * Copies the sampled launch to `ret`, which needs space for MOST_PARAMETER_BYTES of arguments.
 * Returns false if there is no sample.
 */
bool function_copy_sample(struct function *function, struct launch_sample *ret);
