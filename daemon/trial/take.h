/* Taking a launch out of a running program, with as many captures as that needs. */
#pragma once

#include "backend/live.h"
#include "engine/lock.h"
#include "trial/replay.h"

struct taking {
	struct program_lock *lock;
	struct live *live; /* to be used only while the lock is held */
	uint64_t address;  /* of the program's kernel */
	struct launch_condition condition;
	uint32_t timeout_ms; /* for a launch to come */
	uint64_t most_bytes;
	uint32_t node; /* as in a capture_order */
	bool insists;  /* another launch is tried after one that is not trusted */
};

/*
 * Gives a replay whose trust has been established, as far as that can be. It takes the lock, and
 * releases it. replay_free() is owed after an error too.
 */
struct error *take_replay(const struct taking *taking, struct replay *ret);
