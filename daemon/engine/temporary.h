/* The patches that time, compare, nan and catch keep in place while other requests go on. */
#pragma once

#include "engine/revert.h"

/*
 * Reverts the temporary patches among `chosen`, in a command that cannot be cancelled. Starts no
 * command if there are none. If `chosen` is NULL, reverts all temporary patches, and resumes paused
 * redirects too.
 */
struct error *temporaries_revert(struct program *program, const struct id_list *chosen,
				 const struct change_options *options);

/* Reverts the probes of time, nan and catch that were loaded from an earlier daemon's journal. */
struct error *temporaries_revert_orphans(struct program *program,
					 const struct change_options *options);

/*
 * Reverts a request's own temporary patches. Takes the lock, even if the request has been
 * cancelled. Any error is ERR_STATE_UNKNOWN.
 */
struct error *temporaries_withdraw(struct program_lock *lock, const struct id_list *ids,
				   const struct change_options *options);
