/*
 * A request's lock on a program. The request gives it up while tools run and while it waits, so
 * afterwards it must check whatever it has read before.
 */
#pragma once

#include "engine/command.h"
#include "engine/program.h"

struct program_lock {
	struct program *program; /* to be used only while the lock is held */
	struct error *(*take)(struct program_lock *);
	void (*give)(struct program_lock *);
	bool is_held;
	bool is_stale; /* the program has changed under the current attempt */
	unsigned retries;
};

/* Does nothing if the lock is held. Fails with ERR_NOT_ATTACHED after a detach. */
struct error *lock_acquire(struct program_lock *lock);

/* Acquires the lock, and starts a command. */
struct error *lock_begin(struct program_lock *lock);

/* Ends any command, and so lets go of the debugger too. Does nothing unless the lock is held. */
void lock_release(struct program_lock *lock);

/*
 * Marks the attempt as stale and returns its error. `what` names the thing that has changed, such
 * as "kernel" or "module".
 */
struct error *lock_stale(struct program_lock *lock, enum error_code code, const char *what);

/*
 * Whether to make another attempt, in which case *err is freed. The third attempt keeps the lock
 * throughout, so that other requests cannot starve it; by then its tools' results are cached.
 */
bool lock_should_retry(struct program_lock *lock, struct error **err);
