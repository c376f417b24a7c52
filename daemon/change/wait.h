/*
 * Making patches wait for kernels that are not loaded yet. The loaded kernels are changed first, as
 * by any request, so that a refusal leaves nothing behind. The waiting patches then become the
 * parents of the patches that this has made.
 */
#pragma once

#include "change/edit.h"
#include "change/outcome.h"
#include "engine/wait.h"

struct waiting {
	struct patch_list patches; /* the new waiting patches, until they are committed */
	struct outcome outcome;	   /* after the commit: their ids, and those that they supersede */
};

void waiting_free(struct waiting *waiting);

/*
 * Checks that the agent can hold launches. If it cannot, fails with ERR_NO_FAST_ROUTE and a message
 * that is only the reason. Needs the target's lock.
 */
struct error *waiting_check_agent(const struct request *request);

/*
 * Adds waiting patches with copies of the set's entries. As in apply, all edits make one patch and
 * each replacement makes another.
 */
struct error *waiting_add(struct waiting *waiting, const struct patchset *set);

/*
 * Starts a command, and marks the copies that are loaded now as handled, since the caller patches
 * them. *any tells whether there are any to patch.
 */
struct error *waiting_meet_loaded(struct request *request, struct waiting *waiting, bool *any);

/*
 * Records the waiting patches. Takes the lock, and cannot be cancelled. `made` lists the patches
 * that the caller has made for the loaded copies.
 */
struct error *waiting_commit(struct request *request, struct waiting *waiting,
			     const struct id_list *made);

/* Applies the set to the loaded kernels as change_apply() does, then makes the whole set wait. */
struct error *change_apply_waiting(struct request *request, const struct patchset *set,
				   struct project *project, struct edit_result *edit,
				   struct waiting *ret);
