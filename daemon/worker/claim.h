/* Only one worker at a time can claim a process. The claim lasts until the worker exits. */
#pragma once

#include "worker/process.h"

enum { CLAIM_WAIT_MS = 40000 };

/*
 * Claims the process. Waits a moment for another daemon's worker, and `patience_ms` for a worker
 * that is letting go.
 */
struct error *claim_take(const struct process *process, double patience_ms);

/* Tells other workers that this one is on its way out. */
void claim_abandon(const struct process *process);
