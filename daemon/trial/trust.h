/*
 * A capture is trusted once the kernel that the program ran has reproduced its memory in the
 * sandbox, and an empty kernel has failed to.
 */
#pragma once

#include "trial/replay.h"

/*
 * For a replay that is open. Fails with ERR_UNTRUSTED and a clause if the unchanged kernel does not
 * even end well. Any lesser doubt goes into `distrust`.
 */
struct error *replay_establish_trust(struct replay *replay);

/* ERR_UNTRUSTED with that clause, or NULL. */
struct error *replay_require_trust(const struct replay *replay);

/* Consumes the error of a capture or a replay, and gives it with a next step. Takes NULL. */
struct error *replay_advise(struct error *err);
