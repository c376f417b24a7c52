/*
 * When two debuggers attach to, suspend or leave one GPU at the same moment, driver 580 stalls
 * both, and every program on that GPU, for 4 s or a multiple. So the machine's workers take turns.
 */
#pragma once

#include "wire/wire.h"

/*
 * Locks the target's first GPU, if that is known. After some seconds the worker goes on without the
 * lock. It spends the wait in serve_for(), since a held program stands still while its events are
 * unread.
 */
void gpu_lock(const struct wire_status *status, void (*serve_for)(double ms));
void gpu_unlock(void);
