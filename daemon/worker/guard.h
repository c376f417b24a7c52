/* Keeps the driver's replay of the modules from crashing the target. */
#pragma once

#include "worker/process.h"

void guard_start(const struct process *process);

/* The guarded threads may stand still until this is called.  */
void guard_serve(const struct process *process);

void guard_end(const struct process *process);
