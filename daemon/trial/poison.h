/*
 * Poisoning what a kernel only writes. In a loop, an output often holds the right result already,
 * and a kernel that leaves it alone would pass.
 */
#pragma once

#include "trial/replay.h"

/* For a replay that has its expected memory: changes its start, in the sandbox too. */
struct error *poison_outputs(struct replay *replay);
