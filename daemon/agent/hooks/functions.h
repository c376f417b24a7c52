/*
 * The kernels that the program has been seen to launch. Finding one that is known takes no lock. A
 * record is never freed, and is used again when its handle comes back as another function.
 */
#pragma once

#include <pthread.h>

#include "cuda/calls.h"
#include "wire/channel.h"
#include "wire/layout.h"
#include "wire/rules.h"

enum { CACHE_LINE = 64, ALIAS_BUCKETS = 1 << 12 };

#define SELDOM(condition) __builtin_expect(!!(condition), 0)

/* A handle may be used again after an unload. All of this together never is. */
struct identity {
	CUfunction handle;
	CUmodule module;
	CUcontext context;
	unsigned long long context_id;
	uint32_t module_number;
};

/* A launch reads only its first cache line. */
struct function {
	/* The first thread that launches it has a count of its own, which takes no locked step. */
	_Alignas(CACHE_LINE) _Atomic(void *) first_thread;
	_Atomic uint64_t own_launches, other_launches;
	_Atomic(struct rule *) rule;	       /* the one in force */
	const _Atomic uint32_t *open_captures; /* in its context */
	struct parameter *parameters;
	uint32_t parameter_count, parameter_size;
	atomic_bool wants_sample, wants_capture;
	atomic_bool has_old_launches; /* by calls that take their shape from earlier ones */
	_Atomic uint64_t admitted;    /* for this list of awaited names */
	struct identity identity;
	pthread_mutex_t sample_lock;
	struct launch_sample *sample; /* NULL until it is first launched */
	struct function *next;
};

/* What a handle stood for, when that many unloads had ended. A CUkernel has one in each context. */
struct alias {
	_Alignas(CACHE_LINE) void *handle;
	CUcontext context;   /* NULL for a CUfunction */
	atomic_bool is_only; /* the process had no other context */
	_Atomic uint64_t unloads;
	_Atomic(struct function *) function;
	struct alias *next;
};

extern _Atomic(struct alias *) alias_buckets[ALIAS_BUCKETS];

/* What the daemon has told of libcuda, before any hook is laid. */
struct library {
	uint64_t address;
	struct layout layout;
};
extern struct library library;

/* What every launch reads, in one cache line: the driver's own work leaves little else cached. */
struct signals {
	_Alignas(CACHE_LINE) const struct agent_unloads *unloads;
	const _Atomic(CUcontext) *newest_context;
	/* Not 0 while any name is awaited. It is another number for each list of them. */
	_Atomic uint64_t awaited_list;
	_Atomic uint64_t attributes; /* rises when the program sets one of any function */
	atomic_uint pauses;	     /* that are scheduled */
	atomic_uint recording;	     /* its time_source; 0 without one */
	atomic_bool switching;	     /* rules are being put in force */
	atomic_bool is_forked; /* a child cannot use CUDA, so there the hooks pass every call on */
};
extern struct signals signals;

/* Before any hook is laid. */
void functions_start(uint64_t libcuda, const struct layout *layout,
		     const struct agent_unloads *unloads);

/* Gives how many it has stored. No context may end meanwhile. */
size_t contexts_list(CUcontext *ret, size_t most);

/* The driver's own count. */
const _Atomic uint32_t *context_open_captures(CUcontext context);

/* Also true where the driver does not tell. */
static inline bool is_capturing(CUstream stream)
{
	CUstreamCaptureStatus status;
	return cuda.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Takes a CUfunction, or a CUkernel as it would run in that stream. NULL if the driver refuses. */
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

/* Whether a launch of it needs no more than to be counted. One branch decides that. */
static inline bool function_is_ordinary(const struct function *function)
{
	return !(signals.switching | signals.pauses | signals.recording | signals.awaited_list |
		 (uintptr_t)function->rule | function->wants_sample | function->wants_capture |
		 *function->open_captures);
}

/* The way of most launches, with no call and no loop. NULL leaves it to function_find(). */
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

/* From any thread, so it leaves the first one's count alone. */
static inline void function_forget_launches(struct function *function)
{
	function->other_launches = -function->own_launches;
}

/* The newest record, from which `next` leads to the others. */
struct function *functions_first(void);

bool identity_equal(const struct identity *one, const struct identity *other);

/* Whether its context still exists, and its module too. Neither follows a stale handle. */
bool context_is_alive(const struct identity *identity);
bool identity_is_alive(const struct identity *identity);

/* Finds a launch's arguments. False if they are not where the driver would take them from. */
bool function_read_launch(const struct function *function, void **pointers, void **extra,
			  struct launch_values *ret);

void function_keep_sample(struct function *function, const struct launch_values *launch,
			  bool is_cooperative);

/* Into room for MOST_PARAMETER_BYTES of arguments. False if there is none. */
bool function_copy_sample(struct function *function, struct launch_sample *ret);
