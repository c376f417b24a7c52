/* The replays that a target keeps from one request to the next. */
#pragma once

#include "trial/take.h"

struct kept_replay;

/*
 * Starts as KEPT_REPLAYS. Whoever uses a replay holds `lock`, which is taken before the target's
 * lock.
 */
struct kept_replays {
	pthread_mutex_t lock;
	struct kept_replay *items;
	size_t count;
};

#define KEPT_REPLAYS ((struct kept_replays){ PTHREAD_MUTEX_INITIALIZER })

void kept_replays_free(struct kept_replays *kept);

/*
 * Releases the target's lock, which the caller holds, and locks the replays. Fails with ERR_BUSY
 * after too long a wait.
 */
struct error *kept_lock(struct kept_replays *kept, struct program_lock *lock);
void kept_unlock(struct kept_replays *kept);

/* Drops the replays that have long been unused, or whose program has ended. Never waits. */
void kept_drop_idle(struct kept_replays *kept);

/*
 * Returns the kernel's replay, which is valid until kept_unlock(). Captures a new launch unless a
 * replay from `since_ms` or later is kept; with 0, any kept replay will do. A failure to capture is
 * kept in the same way.
 */
struct error *kept_replay_of(struct kept_replays *kept, const struct function *kernel,
			     const struct taking *taking, double since_ms, struct replay **ret);
