/*
 * The memory that the daemon shares with the agent in a target. It has no name and, once the daemon
 * has mapped it, no descriptor, so nobody else can send the agent a request.
 */
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "wire/wire.h"

#define AGENT_LIBRARY "libcudalive-agent.so"

enum { CHANNEL_VERSION = 3, CHANNEL_WORDS = 1 << 16 };

/* Each side stays awake this long for the other, since waking a thread costs more than a write. */
#define CHANNEL_SPIN_MS 1.0

/* What the worker passes to the library's entry point. The agent may be of any release. */
struct agent_opening {
	int reserved; /* 0 */
	int fd;	      /* of a new channel, or -1 */
};

enum channel_op {
	CHANNEL_WATCH, /* starts counting loads and unloads */
	CHANNEL_START, /* loads the agent's kernel */
	CHANNEL_READ,
	CHANNEL_WRITE, /* with no words, it only empties the caches */
	CHANNEL_LOAD_STRAIGHT,
	CHANNEL_STRAIGHT,
	CHANNEL_LEAVE,
};

/* The agent takes a write just before the GPU may make it. Until then it can be withdrawn. */
enum channel_claim { CLAIM_OPEN, CLAIM_TAKEN, CLAIM_WITHDRAWN };

/* One instruction. A read fills in `seen`, and a write demands it. */
struct channel_word {
	_Alignas(INSTRUCTION_SIZE) uint64_t address;
	_Alignas(INSTRUCTION_SIZE) uint8_t seen[INSTRUCTION_SIZE];
	uint8_t wanted[INSTRUCTION_SIZE];
};

/* A number that one side raises and the other waits for. */
struct beacon {
	_Alignas(64) atomic_uint number;
	atomic_bool has_sleeper;
};

struct channel {
	uint32_t version;
	pid_t daemon;
	/* The agent's counts, and what they were when the daemon last listed the modules. */
	atomic_uint loads, loads_known, unloads, unloads_known;
	atomic_uint unloading; /* how many are under way */
	struct beacon asked, answered;
	_Atomic enum channel_claim claim;
	enum channel_op op;
	struct gpu_id gpu;
	uint32_t patience_ms;
	uint32_t word_count, changed; /* the words that change come first */
	int32_t code;
	double elapsed_ms;
	char message[WIRE_TEXT_SIZE];
	struct channel_word words[CHANNEL_WORDS];
};

/* For a request that has changed nothing, and that the debugger is to take over. */
static inline struct error *decline(const char *reason)
{
	return error_new(ERR_NO_FAST_ROUTE, "%s", reason);
}

static inline void beacon_set(struct beacon *beacon, uint32_t number)
{
	beacon->number = number;
	if (beacon->has_sleeper)
		syscall(SYS_futex, &beacon->number, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* Whether its number is no longer `old`. */
static inline bool beacon_wait(struct beacon *beacon, uint32_t old, bool spin,
			       const struct timespec *timeout)
{
	for (double until = now_ms() + spin * CHANNEL_SPIN_MS;
	     beacon->number == old && now_ms() < until;)
		sched_yield();
	if (beacon->number != old)
		return true;
	beacon->has_sleeper = true;
	syscall(SYS_futex, &beacon->number, FUTEX_WAIT, old, timeout, NULL, 0);
	beacon->has_sleeper = false;
	return beacon->number != old;
}
