/*
 * Holding the debugger on the target: attach, events, suspension and detach. A worker has at most
 * one hold at a time.
 */
#pragma once

#include "worker/session.h"

/*
 * Attaches, unless already attached. After a failure, call session_release() if status->held is
 * set.
 */
struct error *session_acquire(void);

/*
 * Detaches, going on from where an earlier failure left off. Does nothing when the debugger is not
 * held.
 */
struct error *session_release(void);

/* Takes in the driver's events, and so lets the target's threads that wait on them go on. */
void session_serve_events(void);
void session_serve_events_for(double ms);

/*
 * Suspends the devices. Serves events while it waits for the GPU lock, so modules may come and go.
 */
struct error *session_suspend(void);

/*
 * Suspends the devices so that an instruction that holds launches up, which must not stay, can be
 * replaced by the original. If the driver cannot suspend, the original is written while the GPU
 * runs, and the daemon flushes.
 */
struct error *session_suspend_to_put_back(void);

/* Resumes the suspended devices, which flushes their instruction caches. */
struct error *session_resume(void);
