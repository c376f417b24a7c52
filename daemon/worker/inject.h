/* Loading the agent into the target, and having it take turns with the debugger. */
#pragma once

#include "base/error.h"

/* With the debugger released. Gives the target's descriptor of a new channel. */
struct error *inject_agent(const char *path, uint64_t *ret);
bool inject_has_agent(void);

/* Before each hold, and after it. The first also reaches an agent of an earlier daemon's. */
struct error *inject_make_way(void);
void inject_hand_over(void);
