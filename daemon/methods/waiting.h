/* code.replace and patch.apply for kernels that are not loaded yet, and the related warnings. */
#pragma once

#include "methods/handlers.h"

/*
 * Runs code.replace. `replace_loaded` replaces the kernels that are loaded, and gets a call whose
 * request may be open already.
 */
struct error *call_replace(struct call *call, struct error *(*replace_loaded)(struct call *));

/* patch.apply with "wait", once the request is open. */
struct error *call_apply_waiting(struct call *call, const struct patchset *set);

/* Refuses a set that has an entry which can only wait. */
struct error *check_needs_no_wait(const struct patchset *set);

/* Warns if the target's waiting patches cannot bind, as after a detach. Needs the target's lock. */
void warn_of_idle_waits(struct call *call, bool detaches);
