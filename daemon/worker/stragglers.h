/* Launches that are still inside the debugger library when the driver calls a detach complete. */
#pragma once

#include "worker/process.h"

/*
 * Returns once those launches have left the library, or after 5 s. It waits by calling serve_for().
 */
void stragglers_await(const struct process *process, void (*serve_for)(double ms));
