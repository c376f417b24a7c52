/*
 * The driver creates streams, pins memory, loads modules, looks up variables and instantiates
 * graphs under a lock that lets readers go first. Launches read it, and so does a copy of pageable
 * memory while it waits for the GPU. So threads that copy or launch without a break keep such a
 * call out. These hooks make that break, for a second at most.
 */
#pragma once

/* Unless pause_cancel() comes soon, the program's new copies and launches wait. */
void pause_schedule(void);
/* Likewise on a thread of the program, which lays no hooks. */
void pause_schedule_from_hook(void);
void pause_cancel(void);

/* For the hooks on launches. */
void pause_wait(void);
