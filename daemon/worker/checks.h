/*
 * Everything that must hold before an attach. `doctor` and `attach` share these checks and their
 * messages.
 */
#pragma once

#include "wire/wire.h"
#include "worker/process.h"

enum { MAX_FINDINGS = 16 };

/* Runs every check that can run; pid 0 checks the machine alone. Changes nothing. */
size_t checks_diagnose(pid_t pid, struct finding findings[MAX_FINDINGS]);

/*
 * Opens the process and claims it from other workers. Fails with the first failing check among
 * those that every route needs.
 */
struct error *checks_admit(struct process *process, pid_t pid, uint64_t start_time);

/*
 * Runs the checks for the debugger's route, and those whose outcome can change between two holds.
 */
struct error *checks_before_hold(const struct process *process);

/* Fails if a profiler keeps the debugger out. */
struct error *checks_refuse_profiler(const struct process *process);
