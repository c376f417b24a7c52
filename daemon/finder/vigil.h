/*
 * A long wait, during which the program's kernels must have a blanket. Each kernel's first launch
 * is held up until the daemon has seen to it, so that one which loads meanwhile is not missed.
 */
#pragma once

#include "backend/live.h"
#include "engine/revert.h"
#include "sass/dialect.h"

/* Starts with the members up to `options`. */
struct vigil {
	struct program_lock *lock;
	struct live *live; /* NULL for a file; to be used only while the lock is held */
	pid_t pid;
	const struct progress *progress; /* may be NULL */
	bool (*abandoned)(void);
	struct change_options options;
	struct id_list blankets;
	uint64_t arrivals_at; /* in the process, while launches are held; else 0 */
	uint64_t arrived;
};

/* Needs the lock. A process has one vigil at a time. vigil_end() is owed if it succeeds. */
struct error *vigil_start(struct vigil *vigil, const char *command);

/* Takes the lock. It is all zero for a file, and after a detach. */
struct live_state vigil_state(struct vigil *vigil);

/* Sleeps without the lock until then, or until a launch is held, or the GPU or the program ends. */
struct error *vigil_sleep(struct vigil *vigil, double until_ms);

/* Takes the lock. Before the blankets are extended: checks them, and has launches held. */
struct error *vigil_begin_turn(struct vigil *vigil);

/* Needs the lock, if it is to be had. The launches that were held go on, also after an error. */
struct error *vigil_end_turn(struct vigil *vigil, struct error *err);

/* Takes the lock, also for a request that has been cancelled, and the blankets off. They stay on
 * record if a fault has ended the context. */
struct error *vigil_end(struct vigil *vigil);
