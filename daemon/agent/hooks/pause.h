/*
 * The driver creates streams, pins memory, loads modules and looks up variables under a lock that
 * lets readers go first, and a copy of pageable memory reads it while it waits for the GPU. So
 * threads that copy without a break keep the agent out for ever. These hooks make that break, for a
 * second at most.
 */
#pragma once

/* Unless pause_cancel() comes soon, the program's new copies and launches wait. */
void pause_schedule(void);
void pause_cancel(void);

/* For the hooks on launches. */
void pause_wait(void);
