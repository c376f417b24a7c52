/*
 * Asking the program whether a fault has ended one of its contexts. The debugger cannot tell: it
 * shows such a fault to one hold only, and to none if the warp had exited before the hold. And it
 * shows the fault of a warp that exits during a hold, although that context lives on.
 */
#pragma once

#include "base/error.h"

/*
 * Call this while the debugger is held. Sets session.dead, and records a fault unless one is known.
 */
struct error *health_ask(void);
