/* One request's recordings: by CUPTI where that is available, and otherwise by events. */
#pragma once

#include "backend/recordings.h"
#include "engine/lock.h"

/* The caller sets the members up to `source`. SOURCE_NONE selects the best available source. */
struct recorder {
	struct program_lock *lock;
	struct live *live;
	bool (*abandoned)(void); /* whether nobody waits for the result any more */
	enum time_source source; /* the one in use, once a recording has started */
	bool has_choice, is_running, keeps_cupti;
	char no_cupti[RULE_TEXT_SIZE]; /* why CUPTI is not the source */
};

/* Sleeps without the lock, and then takes the lock again. */
struct error *recorder_nap(const struct recorder *recorder, double duration_ms);

/* Needs the lock, and releases it while another request records. */
struct error *recorder_start(struct recorder *recorder, struct recording_request request);

/*
 * Needs the lock. If CUPTI had to stop early, *ret is empty, and later recordings use events. Call
 * recording_free() even after an error.
 */
struct error *recorder_finish(struct recorder *recorder, struct recording *ret);

/*
 * Switches from CUPTI to events, unless the source was dictated. `reason` is a clause that follows
 * "since".
 */
bool recorder_leave_cupti(struct recorder *recorder, const char *reason);

/* Adds a sentence for each thing that makes the times less exact than they could be. */
void recorder_explain(const struct recorder *recorder, struct words *warnings);

/* Ends and discards any running recording, for which it takes the lock. */
void recorder_stop(struct recorder *recorder);
