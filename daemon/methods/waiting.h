/* code.replace and patch.apply for kernels that are not loaded yet, and what results tell of that.
 */
#pragma once

#include "methods/handlers.h"

/*
 * code.replace. `replace_loaded` does it for the kernels that are loaded, and gets a call whose
 * request may be open already.
 */
struct error *call_replace(struct call *call, struct error *(*replace_loaded)(struct call *));

/* patch.apply with "wait", once the request is open. */
struct error *call_apply_waiting(struct call *call, const struct patchset *set);

/* Refuses a set that has an entry which can only wait. */
struct error *check_needs_no_wait(const struct patchset *set);

/* With the lock: warns if the target's waiting patches do not bind, as after its detach. */
void warn_of_idle_waits(struct call *call, bool detaches);
