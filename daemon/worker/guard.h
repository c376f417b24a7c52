/* Keeps the target from crashing while the driver announces the loaded modules during an attach. */
#pragma once

#include "worker/process.h"

void guard_start(const struct process *process);

/* Lets the traced threads go on. A thread that has stopped stands still until this is called. */
void guard_serve(const struct process *process);

void guard_end(const struct process *process);
