/*
 * The driver's one place for a tool's callback. The debugger needs it too, so the agent has it only
 * between holds. Where the debugger has left its subscription behind, the agent puts itself in
 * front of that, and passes on what was asked for there.
 */
#pragma once

#include "driver/tools.h"

/* `listener` is told of TOOLS_UNLOADING and TOOLS_UNLOADED. A profiler keeps the place. */
void seat_take(const struct tools_seat *seat, void (*listener)(int event));
void seat_leave(void);
bool seat_is_ours(void);
