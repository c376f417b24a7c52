#include "worker/transaction.h"

#include <inttypes.h>

#include "worker/arena.h"
#include "worker/boundary.h"
#include "worker/hold.h"
#include "worker/resident.h"
#include "worker/session.h"
#include "worker/timeout.h"
#include "worker/warps.h"

enum { UNDO_ATTEMPTS = 3 };

static struct error *holds(const struct code_write *write, const uint8_t *expected, bool *ret)
{
	autofree uint8_t *resident = xrealloc(NULL, write->size);
	TRY(resident_read(&write->unit, write->offset, resident, write->size));
	*ret = !memcmp(resident, expected, write->size);
	return NULL;
}

static struct error *put(const struct code_write *write, const uint8_t *bytes)
{
	return resident_put(&write->unit, write->offset, bytes, write->size);
}

/* Takes back the first `count` writes because of `cause`, which it consumes. */
static struct error *undo(const struct commit *commit, size_t count, struct error *cause)
{
	bool restored = true;
	while (count--) {
		struct error *err = NULL;
		for (int attempt = 0; attempt < UNDO_ATTEMPTS && (!attempt || err); attempt++) {
			free(err);
			err = put(&commit->writes[count], commit->writes[count].before);
		}
		restored &= !err;
		free(err);
	}
	if (restored)
		return error_prefix(cause, "the write was undone: ");
	cause->code = ERR_STATE_UNKNOWN;
	return error_prefix(cause, "a write failed and could not be undone, so part of it may be "
				   "resident (cudaliv diff shows): ");
}

static struct error *write_all_or_none(const struct commit *commit)
{
	for (size_t i = 0; i < commit->write_count; i++) {
		const struct code_write *write = &commit->writes[i];
		bool unchanged;
		TRY(holds(write, write->before, &unchanged));
		if (!unchanged)
			return error_new(ERR_MISMATCH,
					 "something else has just changed the code at %#" PRIx64
					 "; read it again",
					 write->unit.address + write->offset);
	}
	for (size_t i = 0; i < commit->arena_write_count; i++)
		TRY(arena_put(&commit->arena_writes[i]));
	for (size_t i = 0; i < commit->write_count; i++) {
		struct error *err = put(&commit->writes[i], commit->writes[i].after);
		if (err)
			return undo(commit, i + 1, err);
	}
	return NULL;
}

/* No event is served from here until the writes are done, so no module can go away meanwhile. */
static struct error *suspend_when_clear(const struct commit *commit, bool (*wanted)(void),
					uint32_t *suspensions)
{
	struct timeout timeout = timeout_for(0, commit->timeout_ms);
	for (;;) {
		uint64_t in_the_way;
		TRY(session_suspend());
		++*suspensions;
		session_serve_events();
		TRY(session_check_healthy());
		for (size_t i = 0; i < commit->write_count; i++)
			TRY(resident_learn(&commit->writes[i].unit));
		TRY(warps_find_inside(commit->keep_out, commit->keep_out_count, &in_the_way));
		if (!in_the_way)
			return NULL;
		if (timeout_is_over(&timeout) || !wanted())
			return error_new(ERR_BUSY,
					 "in %u tries a warp was always amid the changed "
					 "instructions (last at %#" PRIx64
					 "), so nothing was written; raise --timeout, change fewer "
					 "instructions, or pass --now",
					 *suspensions, in_the_way);
		TRY(session_resume());
		/* Uneven pauses, so as not to fall in step with the program's loop. */
		session_serve_events_for(0.2 + 0.37 * (*suspensions % 11));
	}
}

static struct error *run_unsuspended(const struct commit *commit)
{
	TRY(session_resume());
	for (size_t i = 0; i < commit->write_count; i++) {
		const struct module *module;
		TRY(session_find_module(commit->writes[i].unit.module, &module));
	}
	session.stale = true;
	return write_all_or_none(commit);
}

struct error *transaction_run(const struct commit *commit, bool (*wanted)(void),
			      struct commit_result *ret)
{
	*ret = (struct commit_result){ 0 };
	TRY(session_check_healthy());
	if (commit->unsuspended)
		return run_unsuspended(commit);
	struct error *err = commit->gate_count
				    ? boundary_await(commit, wanted, ret)
				    : suspend_when_clear(commit, wanted, &ret->suspensions);
	if (!err)
		err = write_all_or_none(commit);
	if (session.trapped)
		return err;
	struct error *stuck = session_resume();
	if (err || !stuck) {
		ret->flushed = !stuck;
		return error_first(err, stuck);
	}
	/*
	 * Without a resume the caches are not flushed, so the writes are undone. The worker keeps
	 * trying to resume.
	 */
	return undo(commit, commit->write_count, stuck);
}
