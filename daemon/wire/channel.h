/*
 * The memory that the daemon shares with the agent in a target. It has no name and, once the daemon
 * has mapped it, no descriptor, so nobody else can send the agent a request.
 *
 * An agent cannot be unloaded, so a daemon of any later release may meet it. Nothing here ever
 * moves or changes its meaning: operations, and the fields of requests and replies, are only added
 * at the end. Each side takes a field that the other lacks for 0.
 */
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "wire/wire.h"

#define AGENT_LIBRARY "libcudalive-agent.so"

/* The target loads a copy of AGENT_LIBRARY from a memfd with this name. */
#define AGENT_COPY "cudalive-agent.so"

#define CHANNEL_MAGIC UINT32_C(0x6e656761)

enum { CHANNEL_WORDS = 1 << 16, CHANNEL_PARTS = 64, CHANNEL_TEXT_SIZE = 1024 };

/* Each side spins this long for the other, since waking a thread costs more than a write. */
#define CHANNEL_SPIN_MS 1.0

/*
 * After spinning, a waiting thread dozes for a while, in naps that are too short for a deep sleep
 * of the processor, which would empty its caches. Dozing takes a few percent of a core.
 */
enum { CHANNEL_DOZE_MS = 250, CHANNEL_DOZING_NAP_NS = 100000 };

/*
 * Another process's debugger can stall the GPU, and so the agent, for 4 s. This timeout outlasts
 * two such stalls.
 */
enum { CHANNEL_STALLS_MS = 9000 };

/* What the worker passes to the library's entry point. */
struct agent_opening {
	uint32_t size; /* of this structure */
	int fd;	       /* of a new channel, or -1 */
};

enum channel_op {
	CHANNEL_OPEN, /* hooks unloads and captures -> the address of agent_unloads */
	CHANNEL_LEAVE,
	/* The next ones name a context, and fail with ERR_BUSY if `unloads` is out of date. */
	CHANNEL_DEVICE,	  /* -> the ordinal of the context's GPU */
	CHANNEL_STACK,	  /* -> the context's stack limit */
	CHANNEL_HEALTH,	  /* ERR_FAULTED once the context has a sticky error */
	CHANNEL_VARIABLE, /* the module at `address`, and a name in `bytes` -> an address, or 0 */
	CHANNEL_PEEK,	  /* `length` bytes of data at `address` -> `bytes` */
	CHANNEL_POKE,	  /* writes `bytes` to `address` -> the old data in `bytes` */
	/* Marks the queued work, unless the word at `address` counts an open stream capture. */
	CHANNEL_MARK,	 /* -> whether the work was marked */
	CHANNEL_PASSED,	 /* -> whether the marked work has ended */
	CHANNEL_COMPILE, /* compiles the agent's kernel -> whether it is loaded already */
	CHANNEL_LOAD,	 /* loads the agent's kernel, which waits for all queued work */
	CHANNEL_READ,	 /* reads the first `length` entries of `words` */
	CHANNEL_UNUSED,
	/* Writes all `length` parts or none. A part with no words only flushes the caches. */
	CHANNEL_WRITE,
	/* Launches and rules. wire/rules.h has what they pass in `bytes`. These need no context. */
	/*
	 * Hooks launches and zeroes their counts. Takes a layout and libcuda's `address`, and
	 * returns the address of agent_arrivals.
	 */
	CHANNEL_HOOK,
	CHANNEL_COUNTS, /* -> the number of launch_count entries */
	CHANNEL_RULES,	/* -> the number of rule_report entries */
	CHANNEL_SWITCH, /* applies `length` rule_switch entries, all at once or none */
	CHANNEL_AWAIT,	/* `length` bytes of names, each with its NUL */
	CHANNEL_ADMIT,	/* the launches of the first `length` arrivals go on */
	/* The next operations name a context again. */
	/*
	 * Asks for a launch_sample of the function at `address`, a fresh one if `length` is not 0.
	 * Returns whether the agent has a sample.
	 */
	CHANNEL_SAMPLE,
	CHANNEL_STAGE,	 /* a rule_order -> the id of a rule that is not in force */
	CHANNEL_FILL,	 /* `length` more bytes of the cubin of the rule `address` */
	CHANNEL_PREPARE, /* loads that rule's cubin, which waits for all queued work */
	CHANNEL_TRY,	 /* ERR_INCOMPATIBLE if a known launch could not follow that rule */
	CHANNEL_RETIRE,	 /* drops the rules not in force -> how many can be unloaded */
	CHANNEL_UNLOAD,	 /* unloads the retired rules, which waits for all queued work */
	/*
	 * The next three need no context. wire/recording.h has what the first two pass in `bytes`.
	 */
	CHANNEL_RECORD,	  /* a recording_order */
	CHANNEL_RECORDED, /* the recording_step `length` -> a recording_report */
	/*
	 * Finds the allocation nearest to `address`, ignoring the `length` spans in `bytes`.
	 * Returns whether it found one, whose span is then in `bytes`.
	 */
	CHANNEL_NEAREST,
	/* The next two need no context. wire/capture.h has what captures pass in `bytes`. */
	CHANNEL_CAPTURED, /* the capture_step `length` -> a capture_report */
	CHANNEL_MAPPED,	  /* drops the unmapped ones of `length` addresses -> how many remain */
	/* The next operations name a context again. */
	CHANNEL_CAPTURE, /* a capture_order */
	CHANNEL_FETCH,	 /* `length` bytes from `address` on in the capture's copy -> `bytes` */
	CHANNEL_OP_COUNT,
};

/* Counters in the target's memory. `ended` rises whenever a module or a context may have gone. */
struct agent_unloads {
	_Atomic uint64_t ended, under_way;
};

struct channel_request {
	uint32_t size; /* of the fields that the daemon knows */
	uint32_t op;
	uint64_t context;
	uint64_t unloads; /* agent_unloads.ended when the daemon listed the modules */
	uint64_t address, length;
	uint32_t unused;
	uint32_t patience_ms; /* how long the agent waits for the GPU */
};

struct channel_reply {
	int32_t code; /* 0 or an error_code */
	uint64_t value;
	double elapsed_ms;
	char message[CHANNEL_TEXT_SIZE];
};

/* One instruction. A read fills in `seen`, and a write fails unless the code equals `seen`. */
struct channel_word {
	_Alignas(INSTRUCTION_SIZE) uint64_t address;
	_Alignas(INSTRUCTION_SIZE) uint8_t seen[INSTRUCTION_SIZE];
	uint8_t wanted[INSTRUCTION_SIZE];
};

enum { CHANNEL_BYTES = CHANNEL_WORDS * sizeof(struct channel_word) };
#define CHANNEL_CAPACITY(item) (CHANNEL_BYTES / sizeof(item))

/* A run of words in one context. The words that change come first. */
struct channel_part {
	uint64_t context;
	uint32_t first, count, changed;
};

/*
 * The agent claims a change just before the GPU may make it. Until then the daemon can withdraw the
 * change.
 */
enum channel_claim { CLAIM_OPEN, CLAIM_TAKEN, CLAIM_WITHDRAWN };

/* A number that one side raises and the other waits for. */
struct futex_counter {
	_Alignas(64) atomic_uint number;
	atomic_bool has_sleeper;
};

struct channel {
	uint32_t magic;
	uint64_t features; /* a bit for each operation that the agent knows */
	/*
	 * A robust mutex that a thread of the daemon keeps locked. Linux marks its first word when
	 * that thread ends, which the agent can see from any pid namespace and with any C library.
	 */
	union {
		pthread_mutex_t mutex;
		atomic_uint word;
		char storage[64];
	} daemon;
	struct futex_counter asked, answered;
	atomic_bool roused; /* a request is about to come */
	_Atomic uint32_t claim;
	union {
		struct channel_request request;
		char request_storage[256];
	};
	union {
		struct channel_reply reply;
		char reply_storage[2048];
	};
	struct channel_part parts[CHANNEL_PARTS];
	union {
		struct channel_word words[CHANNEL_WORDS];
		uint8_t bytes[CHANNEL_BYTES];
	};
};

_Static_assert(offsetof(struct channel, request) == 264 && offsetof(struct channel, reply) == 520 &&
		       offsetof(struct channel, words) == 4112,
	       "released agents have these offsets");

/* The error for a request that has changed nothing, and that the debugger is to take over. */
static inline struct error *decline(const char *reason)
{
	return error_new(ERR_NO_FAST_ROUTE, "%s", reason);
}

static inline void futex_counter_wake(struct futex_counter *counter)
{
	if (counter->has_sleeper)
		syscall(SYS_futex, &counter->number, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static inline void futex_counter_set(struct futex_counter *counter, uint32_t number)
{
	counter->number = number;
	futex_counter_wake(counter);
}

/* Waits for the counter to change. Returns whether its number is no longer `old`. */
static inline bool futex_counter_wait(struct futex_counter *counter, uint32_t old, bool spin,
				      const struct timespec *timeout)
{
	for (double until = now_ms() + spin * CHANNEL_SPIN_MS;
	     counter->number == old && now_ms() < until;)
		sched_yield();
	if (counter->number != old)
		return true;
	counter->has_sleeper = true;
	syscall(SYS_futex, &counter->number, FUTEX_WAIT, old, timeout, NULL, 0);
	counter->has_sleeper = false;
	return counter->number != old;
}
