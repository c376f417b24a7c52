/*
 * The driver creates streams, pins memory, loads modules, looks up variables and instantiates
 * graphs under a read-write lock that prefers readers. Launches hold the lock for reading, and so
 * does a copy of pageable memory while it waits for the GPU. So threads that copy or launch without
 * a break starve those calls. These hooks pause such threads, for a second at most.
 */
#pragma once

/* Unless pause_cancel() comes soon, the program's new copies and launches wait. */
void pause_schedule(void);
/* Like pause_schedule(), but installs no hooks. For the program's threads. */
void pause_schedule_from_hook(void);
void pause_cancel(void);

/* Waits while a pause is in effect. The hooks on launches call this. */
void pause_wait(void);
