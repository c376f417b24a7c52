/* Holding the debugger on the target: attach, events, suspension and detach. One per process. */
#pragma once

#include "worker/session.h"

/* Does nothing when already attached. After a failure, status->held tells if a release is owed. */
struct error *session_acquire(void);

/* Goes on from where an earlier failure left off. Does nothing when the debugger is not held. */
struct error *session_release(void);

/* Takes in the driver's events, and so lets the target's threads that wait on them go on. */
void session_serve_events(void);
void session_serve_events_for(double ms);

/* Serves events while it waits for its turn, so modules may come and go. */
struct error *session_suspend(void);

/*
 * Before putting back an instruction that holds launches up, which must not stay. Where the driver
 * gives no suspension, that is written while the GPU runs, and the daemon flushes.
 */
struct error *session_suspend_to_put_back(void);

/* Flushes the instruction caches of the devices that were suspended. */
struct error *session_resume(void);
