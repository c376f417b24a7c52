/*
 * A capture is trusted once the kernel that the program ran has reproduced its memory in the
 * sandbox, and an empty kernel has failed to.
 */
#pragma once

#include "trial/replay.h"

/*
 * Decides whether to trust an open replay. Fails with ERR_UNTRUSTED and a clause that gives the
 * reason if the unchanged kernel does not run to its end. Any lesser doubt goes into `distrust`.
 */
struct error *replay_establish_trust(struct replay *replay);

/* Returns ERR_UNTRUSTED with the replay's `distrust`, or NULL if the replay is trusted. */
struct error *replay_require_trust(const struct replay *replay);

/*
 * Consumes the error of a capture or a replay, and returns it with a next step. `err` may be NULL.
 */
struct error *replay_advise(struct error *err);
