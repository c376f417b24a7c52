/* One request's recordings: by CUPTI where that is to be had, and else by events. */
#pragma once

#include "backend/recordings.h"
#include "engine/lock.h"

/* Starts with the members up to `source`, which is SOURCE_NONE for the best that there is. */
struct recorder {
	struct program_lock *lock;
	struct live *live;
	bool (*abandoned)(void); /* whether nobody waits for the result any more */
	enum time_source source; /* the one in use, once a recording has started */
	bool has_choice, is_running, keeps_cupti;
	char no_cupti[RULE_TEXT_SIZE]; /* why that is not the source */
};

/* Releases the lock for that long, and has it afterwards. */
struct error *recorder_nap(const struct recorder *recorder, double duration_ms);

/* Needs the lock, and releases it while another request records. */
struct error *recorder_start(struct recorder *recorder, struct recording_request request);

/*
 * Needs the lock. If CUPTI has had to go early, *ret is empty, and later recordings are by events.
 * recording_free() is owed after an error too.
 */
struct error *recorder_finish(struct recorder *recorder, struct recording *ret);

/* From now on by events, if there is a choice. `reason` completes "since". */
bool recorder_leave_cupti(struct recorder *recorder, const char *reason);

/* Adds a sentence for each thing that makes the times less exact than they could be. */
void recorder_explain(const struct recorder *recorder, struct words *warnings);

/* Takes the lock if a recording still runs. */
void recorder_stop(struct recorder *recorder);
