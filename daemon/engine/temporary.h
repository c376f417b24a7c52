/* The patches that time, compare, nan and catch keep in place while other requests go on. */
#pragma once

#include "engine/revert.h"

/*
 * Reverts those of the chosen patches that are temporary, or all such for NULL, in a command that
 * cannot be cancelled. Starts no command if there are none. NULL resumes paused redirects too.
 */
struct error *temporaries_revert(struct program *program, const struct id_list *chosen,
				 const struct change_options *options);

/* Likewise for the probes of time, nan and catch that an earlier daemon's journal has brought. */
struct error *temporaries_revert_orphans(struct program *program,
					 const struct change_options *options);

/*
 * Likewise for a request's own. It takes the lock, also if the request has been cancelled. Any
 * error is ERR_STATE_UNKNOWN.
 */
struct error *temporaries_withdraw(struct program_lock *lock, const struct id_list *ids,
				   const struct change_options *options);
