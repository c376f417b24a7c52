/* The replays that a target keeps from one request to the next. */
#pragma once

#include "trial/take.h"

struct kept_replay;

/* Starts as KEPT_REPLAYS. Whoever uses one has this lock, which comes before the target's. */
struct kept_replays {
	pthread_mutex_t lock;
	struct kept_replay *items;
	size_t count;
};

#define KEPT_REPLAYS ((struct kept_replays){ PTHREAD_MUTEX_INITIALIZER })

void kept_replays_free(struct kept_replays *kept);

/* For a request that has the target's lock, which it releases. ERR_BUSY after too long a wait. */
struct error *kept_lock(struct kept_replays *kept, struct program_lock *lock);
void kept_unlock(struct kept_replays *kept);

/* Drops those that have not been used for long, or whose program has ended. It never waits. */
void kept_drop_idle(struct kept_replays *kept);

/*
 * Gives the kernel's replay, which lasts until the unlock. It takes a new one unless it has one
 * from `since_ms` or later; with 0, any will do. A failure is kept in the same way.
 */
struct error *kept_replay_of(struct kept_replays *kept, const struct function *kernel,
			     const struct taking *taking, double since_ms, struct replay **ret);
