/*
 * Making patches wait. What is loaded is changed first, as by any request, so that a refusal leaves
 * nothing behind. The waiting patches then become the parents of what that has made.
 */
#pragma once

#include "change/edit.h"
#include "change/outcome.h"
#include "engine/wait.h"

struct waiting {
	struct patch_list patches; /* until they are committed */
	struct outcome outcome;	   /* afterwards: these, and the waiting ones that they supersede */
};

void waiting_free(struct waiting *waiting);

/* With the lock. Fails with ERR_NO_FAST_ROUTE, and only the reason, if no launch could be held. */
struct error *waiting_check_agent(const struct request *request);

/* Copies the entries. As in an apply, all edits make one patch and each replacement another. */
struct error *waiting_add(struct waiting *waiting, const struct patchset *set);

/* Starts a command, and leaves the copies that are loaded now to the caller. */
struct error *waiting_meet_loaded(struct request *request, struct waiting *waiting, bool *any);

/* Takes the lock, and cannot be cancelled. `made` has the patches that the caller has given those.
 */
struct error *waiting_commit(struct request *request, struct waiting *waiting,
			     const struct id_list *made);

/* As change_apply() for the kernels that are loaded, and then makes the whole set wait. */
struct error *change_apply_waiting(struct request *request, const struct patchset *set,
				   struct project *project, struct edit_result *edit,
				   struct waiting *ret);
