/*
 * Learns libcuda's layout. That needs modules, stream captures and a second context, each of which
 * would stall or disturb a program, so cudalive-gpu does it and not the agent.
 */
#pragma once

#include "cuda/walk.h"

/* Learns the layout. The current context must have no module yet, and lazy loading must be on. */
struct error *layout_learn(struct walk *ret);

/* Tries each offset on objects that it was not learned from. */
struct error *layout_prove(const struct walk *walk);

/* Learns and verifies the layout of executable graphs. */
struct error *layout_learn_graphs(struct graph_layout *ret);

/* The error for a part that cannot be learned, or that fails its proof. */
struct error *layout_unknown(const char *part);
