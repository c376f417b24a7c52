#include "pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pooled {
	struct pooled *next, *next_freed;
};

void *pool_take(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	struct pooled *head = pool->oldest_freed;
	if (pool->freed > pool->spare) {
		pool->oldest_freed = head->next_freed;
		pool->freed--;
	} else {
		head = malloc(sizeof *head + pool->size);
		head->next = pool->all;
		pool->all = head;
	}
	pthread_mutex_unlock(&pool->lock);
	return memset(head + 1, 0, pool->size);
}

void pool_give(struct pool *pool, void *object)
{
	struct pooled *head = (struct pooled *)object - 1;
	memset(object, POISON & 0xff, pool->size);
	pthread_mutex_lock(&pool->lock);
	*(pool->freed++ ? &pool->newest_freed->next_freed : &pool->oldest_freed) = head;
	pool->newest_freed = head;
	pthread_mutex_unlock(&pool->lock);
}

void misuse(const char *what)
{
	fprintf(stderr, "the simulated driver (a test double) was given %s\n", what);
	abort();
}
