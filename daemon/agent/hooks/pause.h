/*
 * The driver creates streams, pins memory and loads modules under a lock that lets readers go
 * first, and a copy that waits for the GPU is such a reader. So threads that copy without a break
 * keep the agent out for ever. These hooks make that break, for a second at most.
 */
#pragma once

/* Unless pause_cancel() comes soon, the program's new copies wait. */
void pause_schedule(void);
void pause_cancel(void);
