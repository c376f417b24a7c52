/*
 * The agent's kernel. Its blocks wait for each other, and together take every warp slot of the GPU.
 * So when the last has arrived, no warp of the program is running. That block compares and writes,
 * and each block empties its SM's instruction cache before it leaves. With one block it only reads.
 */
#pragma once

#include "cuda/calls.h"
#include "wire/channel.h"

enum { KERNEL_THREADS = 256, KERNEL_STATE_SIZE = 512 };

enum outcome {
	OUTCOME_DONE = 2,
	OUTCOME_DIFFERS, /* nothing was written, and `seen` now holds the actual code */
	OUTCOME_UNDONE,	 /* a word did not read back */
	OUTCOME_CROWDED, /* the other blocks did not come in time */
	OUTCOME_CANCELLED,
	OUTCOME_LIMIT = 8,
};

/*
 * The mailbox is in pinned memory. The kernel writes `started` before it reads `verdict`, and the
 * host cancels in `verdict` before it reads `started`, so at least one side sees the other's write.
 */
struct mailbox {
	_Alignas(128) atomic_uint_fast64_t verdict; /* twice the ticket to go on; more to cancel */
	_Alignas(128) atomic_uint_fast64_t started; /* the ticket */
	atomic_uint_fast64_t outcome;		    /* the outcome, plus OUTCOME_LIMIT * ticket */
	_Alignas(128) struct channel_word words[CHANNEL_WORDS];
};

/*
 * The kernel's parameters, in order. The state is aligned to its size and starts as zeros, and
 * tickets count from 1.
 */
struct kernel_request {
	CUdeviceptr mailbox, state;
	uint64_t ticket, patience_ns, word_count, changed;
	uint64_t sweepers; /* how many of each block's threads empty the cache */
};

struct error *kernel_make_agent(struct bytes *ret);
