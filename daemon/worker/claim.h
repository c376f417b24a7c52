/* One worker at a time has a process. Its claim lasts until it ends. */
#pragma once

#include "worker/process.h"

enum { CLAIM_WAIT_MS = 40000 };

/* Waits a moment for another daemon's worker, and `patience_ms` for one that is letting go. */
struct error *claim_take(const struct process *process, double patience_ms);

/* Tells other workers that this one is on its way out. */
void claim_abandon(const struct process *process);
