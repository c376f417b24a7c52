/*
 * A long wait, during which the program's kernels must have a probe set. Each kernel's first launch
 * is held up until the daemon has seen to it, so that one which loads meanwhile is not missed.
 */
#pragma once

#include "backend/live.h"
#include "engine/revert.h"
#include "sass/encoding_table.h"

/* Starts with the members up to `options`. */
struct monitor {
	struct program_lock *lock;
	struct live *live; /* NULL for a file; to be used only while the lock is held */
	pid_t pid;
	const struct progress *progress; /* may be NULL */
	bool (*abandoned)(void);
	struct change_options options;
	struct id_list probe_sets;
	uint64_t arrivals_at; /* in the process, while launches are held; else 0 */
	uint64_t arrived;
};

/* Needs the lock. A process has one monitor at a time. monitor_end() is owed if it succeeds. */
struct error *monitor_start(struct monitor *monitor, const char *command);

/* Takes the lock. It is all zero for a file, and after a detach. */
struct live_state monitor_state(struct monitor *monitor);

/* Sleeps without the lock until then, or until a launch is held, or the GPU or the program ends. */
struct error *monitor_sleep(struct monitor *monitor, double until_ms);

/* Takes the lock. Before the probe sets are extended: checks them, and has launches held. */
struct error *monitor_begin_turn(struct monitor *monitor);

/* Needs the lock, if it is to be had. The launches that were held go on, also after an error. */
struct error *monitor_end_turn(struct monitor *monitor, struct error *err);

/* Takes the lock, also for a request that has been cancelled, and the probe sets off. They stay on
 * record if a fault has ended the context. */
struct error *monitor_end(struct monitor *monitor);
