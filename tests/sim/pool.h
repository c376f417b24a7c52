/* Objects whose memory stays with the driver, so that a stale handle can be told from a live one.
 */
#pragma once

#include <pthread.h>
#include <stddef.h>

#define POISON 0xddddddddu

struct pool {
	size_t size;
	size_t spare; /* so many freed objects wait, before the oldest is used again */
	pthread_mutex_t lock;
	size_t freed;
	struct pooled *all, *oldest_freed, *newest_freed;
};

#define POOL(type, spare)                                                                          \
	{                                                                                          \
		sizeof(type), spare, PTHREAD_MUTEX_INITIALIZER                                     \
	}

/* Filled with zeros. */
void *pool_take(struct pool *pool);

/* Fills it with POISON. */
void pool_give(struct pool *pool, void *object);

/* Ends the program, for what the real driver would answer with a crash or with wrong results. */
_Noreturn void misuse(const char *what);
