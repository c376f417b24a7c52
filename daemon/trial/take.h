/* Capturing a launch of a running program, with as many attempts as it takes. */
#pragma once

#include "backend/live.h"
#include "engine/lock.h"
#include "trial/replay.h"

struct taking {
	struct program_lock *lock;
	struct live *live; /* to be used only while the lock is held */
	uint64_t address;  /* of the program's kernel */
	struct launch_condition condition;
	uint32_t timeout_ms; /* how long to wait for a launch */
	uint64_t most_bytes;
	uint32_t node; /* as in a capture_order */
	bool insists;  /* try another launch if a capture is not trusted */
};

/*
 * Captures a launch and returns its replay, with trust established as far as possible. Takes the
 * target's lock, and releases it. Call replay_free() even after an error.
 */
struct error *take_replay(const struct taking *taking, struct replay *ret);
