/*
 * The attached processes and open files. Calls run on threads of their own, and only one call at a
 * time holds a target's lock.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/live.h"
#include "engine/program.h"
#include "trial/kept.h"

/* An open file gets a number in place of a pid, above the highest pid that Linux gives. */
enum { FIRST_FILE_NUMBER = 5000001 };

/* The state of the thread in change/waiter.h. Non-atomic members need the target's lock. */
struct waiter {
	atomic_uint generation; /* a thread exits when this differs from its starting value */
	atomic_bool is_due;	/* the thread must bind even if no launch is held */
	bool runs;
	bool catches_up;     /* some loaded kernels, which may be running, are not handled yet */
	struct bytes names;  /* the kernel names whose first launches the agent must hold */
	struct error *error; /* why the agent has not been given the names, or NULL */
};

struct target {
	pid_t pid;
	uint64_t start_time;
	char *command;		     /* the command line, or a file's path */
	_Atomic(struct live *) live; /* NULL for a file, and until it is open */
	atomic_bool hold;
	/* These belong to the thread that has locked the target. */
	struct program program;
	bool removed;
	struct waiter waiter;
	struct kept_replays replays; /* with a lock of their own; they last as long as the struct */
	/* These are private to targets.c. */
	pthread_mutex_t lock;
	unsigned references; /* references keep the program open, and share one pin */
	unsigned pins;	     /* pins keep only the struct allocated */
};

/* Called before each unlock of a process. The daemon sets it once, at its start. */
extern void (*targets_before_unlock)(struct target *);

/* Finds or adds the process, and locks it. A newly added target is not open yet. */
struct error *targets_claim(pid_t pid, struct target **ret);

/* Finds or adds the file, and locks it. A newly added target has no backend yet. */
struct error *targets_claim_file(const char *path, struct target **ret);

/* Makes a locked, unlisted target for a file. The caller must call target_close_private(). */
struct target *target_open_private(const char *path);
void target_close_private(struct target **target);

bool target_is_file(const struct target *target);

/* Locks the target with this pid, or the only one when pid is 0. */
struct error *targets_lock(pid_t pid, struct target **ret);

/* Unlocks the target and drops the reference. Accepts NULL, for use as a scope guard. */
void targets_unlock(struct target **target);

/* Keeps a locked target's struct valid after targets_unlock(), even if the target is closed. */
void target_pin(struct target *target);
void target_unpin(struct target *target);

/* Locks a pinned target again, unless it has been detached. */
struct error *target_relock(struct target *target);

/* Takes a locked target off the list. It is closed when nobody refers to it any more. */
void targets_remove(struct target *target);

/* Returns a reference to every target, without locking. targets_unlist() drops the references. */
size_t targets_list(struct target ***ret);
void targets_unlist(struct target **list, size_t count);

/* These lock and unlock a target that came from targets_list(). */
bool target_try_lock(struct target *target);
void target_unlock(struct target *target);

/* Calls kept_drop_idle() for each target. The event loop calls this. */
void targets_drop_idle_replays(void);

bool targets_has(pid_t pid);
bool targets_empty(void);
bool targets_file_is_locked(void);

/* Closes every target. No call may be running. */
void targets_close_all(void);
