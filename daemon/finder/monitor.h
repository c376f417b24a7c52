/*
 * A monitor is a long wait during which the program's kernels must have a probe set. Each kernel's
 * first launch is held until the daemon has probed it, so a kernel that loads meanwhile is not
 * missed.
 */
#pragma once

#include "backend/live.h"
#include "engine/revert.h"
#include "sass/encoding_table.h"

/* The caller sets the members up to `options`. */
struct monitor {
	struct program_lock *lock;
	struct live *live; /* NULL for a file; to be used only while the lock is held */
	pid_t pid;
	const struct progress *progress; /* may be NULL */
	bool (*abandoned)(void);
	struct change_options options;
	struct id_list probe_sets;
	uint64_t arrivals_at; /* the agent's arrival counters, while launches are held; else 0 */
	uint64_t arrived;
};

/* Needs the lock. A process has one monitor at a time. After success, call monitor_end(). */
struct error *monitor_start(struct monitor *monitor, const char *command);

/*
 * Takes the lock, and returns the process's state. That is all zero for a file, and after a detach.
 */
struct live_state monitor_state(struct monitor *monitor);

/*
 * Sleeps without the lock until `until_ms`, or until a launch is held, the GPU faults or the
 * program exits.
 */
struct error *monitor_sleep(struct monitor *monitor, double until_ms);

/*
 * Takes the lock, checks the probe sets, and has the agent hold first launches. Call this before
 * extending the probe sets.
 */
struct error *monitor_begin_turn(struct monitor *monitor);

/*
 * Admits the held launches, even after an error. The caller must hold the lock, unless taking it
 * has failed.
 */
struct error *monitor_end_turn(struct monitor *monitor, struct error *err);

/*
 * Takes the lock, even for a cancelled request, and reverts the probe sets. They stay on record if
 * a fault has destroyed the context.
 */
struct error *monitor_end(struct monitor *monitor);
