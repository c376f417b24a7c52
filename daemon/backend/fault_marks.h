/*
 * Keeps the debugger away from a process that the driver may be unable to suspend after a sandbox's
 * fault.
 */
#pragma once

#include <sys/types.h>

#include "wire/wire.h"

/* Fails if one of the process's GPUs has a fault mark from after the process started. */
struct error *fault_marks_check(const struct wire_status *status, pid_t pid, uint64_t start_time);
