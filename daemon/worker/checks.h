/* Everything that must hold before an attach. `doctor` and `attach` share these words. */
#pragma once

#include "wire/wire.h"
#include "worker/process.h"

enum { MAX_FINDINGS = 16 };

/* Runs every check that can run; pid 0 checks the machine alone. Changes nothing. */
size_t checks_diagnose(pid_t pid, struct finding findings[MAX_FINDINGS]);

/* Opens the process and claims it from other workers, or gives the first check that every route
 * needs and that fails. */
struct error *checks_admit(struct process *process, pid_t pid, uint64_t start_time);

/* The debugger's own checks, and those whose outcome can change between two holds. */
struct error *checks_before_hold(const struct process *process);

/* Fails if a profiler keeps the debugger out. */
struct error *checks_refuse_profiler(const struct process *process);
