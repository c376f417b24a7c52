/* Launches that are still inside the debugger library when the driver calls a detach complete. */
#pragma once

#include "worker/process.h"

/* Returns once they have left it, or after 5 s. serve_for() passes the time in between. */
void stragglers_await(const struct process *process, void (*serve_for)(double ms));
