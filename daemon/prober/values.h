/* The code by which a probe tests its condition, counts, and writes a record. */
#pragma once

#include "prober/script.h"
#include "prober/stage.h"

/* A counter for each SM, in cache lines of their own, and then the next ticket of the ring. */
enum { COUNTER_COUNT = 128, COUNTER_STRIDE = 128, TICKETS_AT = COUNTER_COUNT * COUNTER_STRIDE };

/*
 * The state for generating a probe's code. In that code, P0 tells whether a thread has hit the
 * probe, and P1 and P2 are scratch.
 */
struct bench {
	struct script script;
	struct footing footing;
	uint64_t counters; /* in the payload */
	/*
	 * The offsets in the probe's frame of the kernel's saved registers and predicates; -1 if
	 * not saved.
	 */
	int saved[REGISTER_COUNT], predicates;
};

const char *reduction_mnemonic(const struct bench *bench);

/* Copies a word of the term's value, as the kernel has it. It may change the spare register. */
void say_fetch(struct bench *bench, const struct term *term, uint32_t word, int into);

/* Packs those axes of TID or CTAID into `word`, with that many bits for each. */
void say_indices(struct script *script, int word, int spare, const char *family, const char *axes,
		 int bits);

void say_condition(struct bench *bench, const struct recipe *recipe);

/*
 * Branches to the label "recorded" unless any thread has the predicate set. All threads go the same
 * way, so that the warp stays converged.
 */
void say_skip_unless_any(struct script *script, const char *predicate);

/* Emits the code that counts hits. `hit` is P0, or PT for every thread. */
void say_count(struct bench *bench, const char *hit);
void say_record(struct bench *bench, const struct terms *values);

/*
 * Emits the code that writes a record for each thread whose hook left values at `mailbox` in the
 * frame.
 */
void say_record_of_hook(struct bench *bench, int mailbox);

/*
 * A store reads its registers only when it leaves its queue, and often sets no barrier. This emits
 * code that holds barrier 0 until the kernel's stores have read their registers. Until then, a
 * probe must change no register.
 */
void say_await_stores(struct script *script);

/* Reads the GPU's clock into the pair. */
void say_clock(struct script *script, const char *guard, int pair);
