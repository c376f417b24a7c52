/*
 * Poisoning what a kernel only writes. In a loop, an output often holds the right result already,
 * and a kernel that leaves it alone would pass.
 */
#pragma once

#include "trial/replay.h"

/*
 * Poisons the outputs in the replay's `start`, and in its sandbox. Needs the replay's `expected`.
 */
struct error *poison_outputs(struct replay *replay);
