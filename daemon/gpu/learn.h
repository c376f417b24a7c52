/*
 * Learning libcuda's layout. That takes modules, captures and a second context, each of which would
 * hold up or upset a program, so it is done here and not by the agent.
 */
#pragma once

#include "cuda/walk.h"

/* In a current context that has no module yet, with lazy loading on. */
struct error *layout_learn(struct walk *ret);

/* Tries each offset on objects that it was not learned from. */
struct error *layout_prove(const struct walk *walk);

/* Both steps for executable graphs. */
struct error *layout_learn_graphs(struct graph_layout *ret);

/* The error for a part that cannot be learned, or that fails its proof. */
struct error *layout_unknown(const char *part);
