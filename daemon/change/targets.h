/* The attached processes and open files. Calls run on threads of their own, and one at a time has a
 * target. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/live.h"
#include "engine/program.h"
#include "trial/kept.h"

/* Files are numbered in place of a pid, from above the highest that Linux gives. */
enum { FIRST_FILE_NUMBER = 5000001 };

/* The state of change/waiter.h. The members that are not atomic need its lock. */
struct waiter {
	atomic_uint generation; /* a thread ends when this is no longer its own */
	atomic_bool is_due;	/* the thread is to look without an arrival */
	bool runs;
	bool catches_up;     /* kernels that may be running have not been met yet */
	struct bytes names;  /* that the agent is to wait for */
	struct error *error; /* why it has not been told them, or NULL */
};

struct target {
	pid_t pid;
	uint64_t start_time;
	char *command;		     /* of a file, its path */
	_Atomic(struct live *) live; /* NULL for a file, and until it is open */
	atomic_bool hold;
	/* These belong to the thread that has locked the target. */
	struct program program;
	bool removed;
	struct waiter waiter;
	struct kept_replays replays; /* with a lock of their own; they last as long as the struct */
	/* The registry's own. */
	pthread_mutex_t lock;
	unsigned references; /* these keep the program open, and together have one pin */
	unsigned pins;	     /* these keep only the struct */
};

/* Called before each unlock of a process. The daemon sets it once, at its start. */
extern void (*targets_before_unlock)(struct target *);

/* Finds or adds the process, and locks it. One that was added is not open yet. */
struct error *targets_claim(pid_t pid, struct target **ret);

/* Likewise for a file. One that was added has no backend yet. */
struct error *targets_claim_file(const char *path, struct target **ret);

/* Makes a locked target for a file that is on no list. target_close_private() is owed. */
struct target *target_open_private(const char *path);
void target_close_private(struct target **target);

bool target_is_file(const struct target *target);

/* Locks the target with this pid, or the only one when pid is 0. */
struct error *targets_lock(pid_t pid, struct target **ret);

/* Unlocks it. Takes NULL, for use as a scope guard. */
void targets_unlock(struct target **target);

/* Keeps the struct of a locked target, which may yet be closed, for use after targets_unlock(). */
void target_pin(struct target *target);
void target_unpin(struct target *target);

/* Locks a pinned target again, unless it has been detached. */
struct error *target_relock(struct target *target);

/* Takes a locked target off the list. It is closed when nobody refers to it any more. */
void targets_remove(struct target *target);

/* References to all, unlocked. */
size_t targets_list(struct target ***ret);
void targets_unlist(struct target **list, size_t count);

/* For a target from targets_list(). */
bool target_try_lock(struct target *target);
void target_unlock(struct target *target);

/* For the event loop: kept_drop_idle() for each. */
void targets_drop_idle_replays(void);

bool targets_has(pid_t pid);
bool targets_empty(void);
bool targets_file_is_locked(void);

/* No call may be running. */
void targets_close_all(void);
