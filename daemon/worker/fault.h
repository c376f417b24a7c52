/* A GPU exception: noticing it, and seeing to it that the program gets its error. */
#pragma once

#include "wire/wire.h"

/*
 * With the devices suspended: whether an exception has halted a device. The first fault of any kind
 * is recorded in the shared status.
 */
bool fault_notice(void);

/*
 * Call this before a detach, with the devices suspended. The driver clears an exception as it
 * resumes, and the warp would run on as if nothing had happened. So the warp's next instructions
 * become a loop that faults in the same way, which ends the context once the debugger has gone.
 */
void fault_repeat(void);
