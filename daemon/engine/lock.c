#include "engine/lock.h"

enum { MOST_RETRIES = 2 };

struct error *lock_acquire(struct program_lock *lock)
{
	if (!lock->is_held)
		TRY(lock->take(lock));
	lock->is_held = true;
	return NULL;
}

struct error *lock_begin(struct program_lock *lock)
{
	TRY(lock_acquire(lock));
	return program_begin(lock->program);
}

void lock_release(struct program_lock *lock)
{
	if (!lock->is_held)
		return;
	program_end(lock->program);
	if (lock->retries == MOST_RETRIES)
		return;
	lock->is_held = false;
	lock->give(lock);
}

struct error *lock_stale(struct program_lock *lock, enum error_code code, const char *what)
{
	lock->is_stale = true;
	return error_new(code, "the %s changed while its new code was being made; try again", what);
}

bool lock_should_retry(struct program_lock *lock, struct error **err)
{
	bool again = *err && lock->is_stale && lock->retries < MOST_RETRIES &&
		     ((*err)->code == ERR_MISMATCH || (*err)->code == ERR_MODULE_GONE);
	lock->is_stale = false;
	lock->retries = again ? lock->retries + 1 : 0;
	if (again)
		free(take_indirect(err));
	return again;
}
